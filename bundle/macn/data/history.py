"""Which tissue a model and its ancestors were trained and validated on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import shapely
from shapely import Geometry

from macn.data.case import Case
from macn.geometry import merge
from macn.slides import fingerprint

# Saving a label file again moves its outlines by a rounding error, which leaves slivers.
_MIN_PART_PX = 16


@dataclass(frozen=True)
class History:
    """Regions in level-0 pixels as WKT, by the fingerprint of their slide. It holds no name and no pixel."""

    trained: Mapping[str, str] = field(default_factory=dict)
    held_out: Mapping[str, str] = field(default_factory=dict)

    def extended(self, train: Sequence[Case], validation: Sequence[Case]) -> History:
        return History(_with_regions(self.trained, train), _with_regions(self.held_out, validation))

    def divide(self, cases: Sequence[Case], whole_patients: bool) -> tuple[list[Case], list[Case], list[Case]]:
        """The parts of `cases` that were trained on, those that were only held out, and those that are new.

        With `whole_patients`, what is new of a known patient joins the rest of that patient.
        """
        trained, held_out, new = [], [], []
        for case in cases:
            slide = fingerprint(case.slide.path)
            if slide not in self.trained and slide not in self.held_out:
                new.append(case)
                continue
            was_trained, was_held_out = _region(self.trained, slide), _region(self.held_out, slide)
            untrained = case.region.difference(was_trained)
            trained += _part(case, case.region.intersection(was_trained), "train")
            held_out += _part(case, untrained.intersection(was_held_out), "val")
            new += _part(case, untrained.difference(was_held_out), "train")
        if not whole_patients:
            return trained, held_out, new
        training_patients = {case.patient for case in trained}
        held_out_patients = {case.patient for case in held_out} - training_patients
        trained += [case for case in new if case.patient in training_patients]
        held_out += [case.within(case.region, "val") for case in new if case.patient in held_out_patients]
        return trained, held_out, [case for case in new if case.patient not in training_patients | held_out_patients]


def _region(regions: Mapping[str, str], slide: str) -> Geometry:
    return shapely.from_wkt(regions.get(slide, "POLYGON EMPTY"))


def _part(case: Case, area: Geometry, split: str) -> list[Case]:
    pieces = [piece for piece in merge([area]) if piece.area > piece.length and piece.area >= _MIN_PART_PX]
    return [case.within(shapely.MultiPolygon(pieces), split)] if pieces else []


def _with_regions(regions: Mapping[str, str], cases: Sequence[Case]) -> dict[str, str]:
    extended = dict(regions)
    for case in cases:
        slide = fingerprint(case.slide.path)
        extended[slide] = shapely.to_wkt(_region(extended, slide).union(case.region), rounding_precision=-1)
    return extended
