"""How far two readers of a slide agree."""

from collections.abc import Sequence
from dataclasses import dataclass

import shapely
from shapely import STRtree

from macn.analysis.assessment import Assessment
from macn.analysis.duct_loss import Answer

_MIN_OVERLAP = 0.2


@dataclass(frozen=True)
class Agreement:
    """Of the tracts that both readers outlined and could judge, how many have a duct for both, one or neither.

    `unshared` are the tracts that only one reader has.
    """

    both: int = 0
    first_only: int = 0
    second_only: int = 0
    neither: int = 0
    unshared: int = 0

    @property
    def judged(self) -> int:
        return self.both + self.first_only + self.second_only + self.neither

    @property
    def share(self) -> float | None:
        return (self.both + self.neither) / self.judged if self.judged else None

    @property
    def kappa(self) -> float | None:
        """Cohen's. None if chance alone would give full agreement."""
        if self.share is None:
            return None
        first, second = ((self.both + only) / self.judged for only in (self.first_only, self.second_only))
        by_chance = first * second + (1 - first) * (1 - second)
        return (self.share - by_chance) / (1 - by_chance) if by_chance < 1 else None

    @classmethod
    def pooled(cls, cases: Sequence[Agreement]) -> Agreement:
        return cls(*map(sum, zip(*(vars(case).values() for case in cases), strict=True)))


def agreement(first: Assessment, second: Assessment) -> Agreement:
    """Tracts are the same if they overlap by a fifth of each."""
    ours, theirs = first.headline.standing, second.headline.standing
    outlines = STRtree([tract.item.shape.geometry for tract in theirs])
    pairs: dict[int, tuple[Answer, Answer]] = {}
    for tract in ours:
        own = tract.item.shape.geometry
        near = [index for index in outlines.query(own).tolist() if index not in pairs]
        overlaps = {
            i: (own & outlines.geometries[i]).area / max(own.area, shapely.area(outlines.geometries[i])) for i in near
        }
        best = max(overlaps, key=overlaps.__getitem__, default=None)
        if best is not None and overlaps[best] >= _MIN_OVERLAP:
            pairs[best] = tract.answer, theirs[best].answer
    answers, duct, none = list(pairs.values()), Answer.DUCT, Answer.NO_DUCT
    return Agreement(
        both=answers.count((duct, duct)),
        first_only=answers.count((duct, none)),
        second_only=answers.count((none, duct)),
        neither=answers.count((none, none)),
        unshared=len(ours) + len(theirs) - 2 * len(pairs),
    )
