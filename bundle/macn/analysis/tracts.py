"""What each portal tract holds, and what a review could still make of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.duct_loss import Answer, Question
from macn.analysis.findings import Findings
from macn.analysis.review import Item
from macn.annotations import ARTERY, IGNORE, REGION
from macn.geometry import box_sides

NEAR_TRACT_UM = 20
_SURE_OF_TRACT = 0.7
# In a cut tract an artery counts only if it is this wide, and has tissue all round for this many of its diameters.
_MIN_ARTERY_UM, _ARTERY_DIAMETERS = 20, 10


@dataclass(frozen=True)
class Tract:
    """A tract or a candidate for one. `answer` is how it stands now, and `reason` why it can't be judged."""

    item: Item
    ducts: list[Item]
    answer: Answer
    reason: str | None
    question: Question

    @property
    def state(self) -> str:
        """`duct`, `none` or `indeterminate`. A cut tract may have its duct in the part that is missing."""
        return "indeterminate" if self.reason else self.answer.value

    @property
    def is_complete(self) -> bool:
        return self.question.is_complete

    @property
    def is_open(self) -> bool:
        """Whether it awaits a verdict of its own, as no duct was found in it."""
        return self.item.verdict is None and self.answer is not Answer.DUCT


def nearest_tracts(points: np.ndarray, tracts: Sequence[Geometry] | np.ndarray, mpp: float) -> dict[int, int]:
    """For each point that lies in or beside a tract, by its index, the index of that tract."""
    if not len(points) or not len(tracts):
        return {}
    pairs = STRtree(tracts).query_nearest(points, max_distance=NEAR_TRACT_UM / mpp, all_matches=False)
    return dict(pairs.T.tolist())


class TractJudge:
    """Judges the tracts of a slide by its biliary profiles. `tract_of` goes from a profile's name to a tract's."""

    def __init__(self, findings: Findings, profiles: Sequence[Item], tracts: Sequence[Item]) -> None:
        self.findings, self.mpp = findings, findings.mpp
        self.tracts = [tract for tract in tracts if tract.verdict != "rejected"]
        accepted = [profile for profile in profiles if profile.verdict == "accepted"]
        # A duct that a reviewer has accepted settles that its candidate is a tract.
        holders = set(self._tract_names(_middles(accepted), self.tracts).values())
        self.standing = [tract for tract in self.tracts if tract.is_tract or tract.name in holders]
        self._standing_names = {tract.name for tract in self.standing}

        self.members: dict[str, list[Item]] = {tract.name: [] for tract in self.tracts}
        self.tract_of = {}
        for index, name in self._tract_names(_middles(profiles), self.standing).items():
            self.members[name].append(profiles[index])
            self.tract_of[profiles[index].name] = name
        self.arteries: dict[str, list[Geometry]] = {tract.name: [] for tract in self.tracts}
        arteries = [artery.geometry for artery in findings.of(ARTERY)]
        for index, name in self._tract_names(shapely.centroid(arteries), self.tracts).items():
            self.arteries[name].append(arteries[index])

        self.accepted = STRtree(_middles(accepted))
        self.undecided = STRtree(_middles([profile for profile in profiles if profile.verdict is None]))
        self.ignored = STRtree([shape.geometry for shape in findings.of(IGNORE)])
        self.searched = shapely.union_all([shape.geometry for shape in findings.of(REGION)])
        self.tissue = findings.tissue
        shapely.prepare(self.tissue)

    def judged(self) -> list[Tract]:
        """All that no reviewer has rejected. A candidate that doesn't count has the answer NOT_A_TRACT."""
        return [self._judge(tract) for tract in self.tracts]

    def _tract_names(self, points: np.ndarray, tracts: Sequence[Item]) -> dict[int, str]:
        nearest = nearest_tracts(points, [tract.shape.geometry for tract in tracts], self.mpp)
        return {point: tracts[tract].name for point, tract in nearest.items()}

    def _judge(self, tract: Item) -> Tract:
        question = self._question(tract)
        if tract.name not in self._standing_names:
            return Tract(tract, [], Answer.NOT_A_TRACT, None, question)
        ducts = [member for member in self.members[tract.name] if member.is_duct]
        if tract.verdict == "no duct":  # It outranks the model's ducts.
            ducts = [duct for duct in ducts if duct.verdict]
        if ducts:
            return Tract(tract, ducts, Answer.DUCT, None, question)
        reason = self._doubt(tract)
        answer = Answer.UNSURE if reason else Answer.NO_DUCT
        return Tract(tract, [], answer, reason if question.is_complete else "cut by the tissue's edge", question)

    def _doubt(self, tract: Item) -> str | None:
        """Why a tract in which no duct stands can't be called ductless."""
        geometry, measured = tract.shape.geometry, tract.shape.measurements
        if tract.verdict == "unsure":
            return "the reviewer is unsure"
        if tract.verdict == "no duct":
            return None
        if not self.findings.ducts_sought:
            return "ducts were not outlined"
        if len(self.ignored.query(geometry, predicate="intersects")):
            return "under Ignore*"
        if any(member.verdict is None for member in self.members[tract.name]):
            return "has a doubtful candidate"
        if measured.get("confidence", 1) < _SURE_OF_TRACT:
            return "may not be a tract"
        if self.searched and geometry.difference(self.searched).area > 0.05 * geometry.area:
            return "not fully labelled"
        return None

    def _question(self, tract: Item) -> Question:
        is_complete = not tract.shape.measurements["cut"]
        around_arteries = [] if is_complete else self._around_lone_arteries(tract)
        has_artery = bool(self.arteries[tract.name] if is_complete else around_arteries)
        if any(member.verdict == "accepted" for member in self.members[tract.name]):
            return Question(is_complete, has_artery, {Answer.DUCT})
        if tract.verdict is None:
            return Question(is_complete, has_artery, set(Answer))
        answers = {Answer.NO_DUCT if tract.verdict == "no duct" else Answer.UNSURE}
        near = [tract.shape.geometry, *around_arteries]
        if self.undecided.query(near, "dwithin", NEAR_TRACT_UM / self.mpp).size:
            answers.add(Answer.DUCT)
        return Question(is_complete, has_artery, answers)

    def _around_lone_arteries(self, tract: Item) -> list[Geometry]:
        """The surroundings of those arteries of a cut tract whose duct, if they had one, would be on the slide."""
        surroundings = []
        for artery in self.arteries[tract.name]:
            diameter = box_sides(artery).min()
            around = artery.buffer(_ARTERY_DIAMETERS * diameter, quad_segs=4)
            is_telling = diameter * self.mpp > _MIN_ARTERY_UM and self.tissue.contains(around)
            if is_telling and not self.accepted.query(around, "contains").size:
                surroundings.append(around)
        return surroundings


def _middles(items: Sequence[Item]) -> np.ndarray:
    return shapely.centroid([item.shape.geometry for item in items])
