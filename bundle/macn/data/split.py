"""Which labelled tissue trains a model, and which chooses among its checkpoints."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from macn.data.case import Case
from macn.errors import ConfigError, ManifestError
from macn.geometry import common_area, merge, squares

log = logging.getLogger(__name__)

_ENOUGH_UNITS = 5
_SQUARE_UM = 500


@dataclass(frozen=True)
class Split:
    train: list[Case]
    validation: list[Case]
    method: str

    def describe(self) -> dict[str, Any]:
        def rows(cases: list[Case]) -> list[dict[str, Any]]:
            return [
                {
                    "slide": case.slide.path.name,
                    "patient": case.patient,
                    "objects": len(case.inside(case.objects[0])),
                    "regions": [list(part.bounds) for part in case.parts.geometries],
                }
                for case in cases
            ]

        return {"method": self.method, "train": rows(self.train), "validation": rows(self.validation)}


def split_cases(cases: Sequence[Case], share: float, max_mm2: float) -> Split:
    """Use the manifest's validation rows, or set aside `share` of its training rows.

    The choice doesn't depend on the run's seed, so runs on one manifest are validated on the same tissue.
    Validation looks at about `max_mm2` of tissue at most.
    """
    if not 0 <= share < 1:
        raise ConfigError(f"validation_share: {share} is not a share. Give a number from 0 to below 1.")
    train = [case for case in cases if case.split == "train"]
    validation = [case for case in cases if case.split == "val"]
    if not train:
        raise ManifestError("The manifest has no training rows. Set `split` to train in some rows.")
    if validation:
        method = "the manifest's validation rows"
    elif share == 0:
        method = "nothing (validation_share is 0)"
    elif len({case.patient for case in train}) >= _ENOUGH_UNITS:
        train, validation = _by_patient(train, share)
        method = "whole patients set aside from the training rows"
    else:
        train, validation = _by_region(train, share)
        method = "whole regions set aside from the training rows, as there are too few patients"
    validation = _at_most(validation, max_mm2)
    counts = [sum(len(case.inside(case.objects[0])) for case in side) for side in (train, validation)]
    log.info("Training on %d objects, validating on %d: %s.", *counts, method)
    if not counts[0]:
        raise ManifestError(f"No '{train[0].classes[0]}' lies inside the training rows' regions. Label some first.")
    return Split(train, validation, method)


def _set_aside(counts: Sequence[int], share: float) -> set[int]:
    """About `share` of the units with objects and of those without; training keeps at least one of each."""
    order = np.random.default_rng(0).permutation(len(counts))
    chosen: set[int] = set()
    for group in ([i for i in order if counts[i]], [i for i in order if not counts[i]]):
        # A unit that holds most of the objects is for training.
        group.sort(key=lambda i: counts[i] > sum(counts) / 2)
        chosen.update(group[: min(max(1, round(share * len(group))), len(group) - 1)])
    return chosen


def _by_patient(cases: list[Case], share: float) -> tuple[list[Case], list[Case]]:
    counts: dict[str, int] = defaultdict(int)
    for case in cases:
        counts[case.patient] += len(case.inside(case.objects[0]))
    patients = list(counts)
    aside = {patients[i] for i in _set_aside(list(counts.values()), share)}
    return (
        [case for case in cases if case.patient not in aside],
        [case.within(case.region, "val") for case in cases if case.patient in aside],
    )


def _by_region(cases: list[Case], share: float) -> tuple[list[Case], list[Case]]:
    units = [(case, part) for case in cases for part in case.parts.geometries]
    if len(units) < _ENOUGH_UNITS:
        # The largest squares that leave objects for both sides.
        for side_um in (_SQUARE_UM, _SQUARE_UM / 2, _SQUARE_UM / 4):
            units = _squares(cases, side_um)
            if sum(_count(*unit) > 0 for unit in units) > 1:
                break
    aside = _set_aside([_count(*unit) for unit in units], share)
    return (
        _regroup([unit for i, unit in enumerate(units) if i not in aside], "train"),
        _regroup([units[i] for i in sorted(aside)], "val"),
    )


def _at_most(cases: list[Case], max_mm2: float) -> list[Case]:
    """A fixed sample of squares; those with objects get up to half of the area, as they are rare."""
    if sum(case.mm2(case.tissue) for case in cases) <= max_mm2:
        return cases
    units = _squares(cases)
    units = [units[i] for i in np.random.default_rng(0).permutation(len(units))]
    budget = math.ceil(max_mm2 / np.mean([case.mm2(square) for case, square in units]))
    favoured = [i for i, unit in enumerate(units) if _count(*unit)][: math.ceil(budget / 2)]
    chosen = list(dict.fromkeys([*favoured, *range(len(units))]))[:budget]
    log.info("Validation is limited to a sample of about %g mm² (validation_mm2).", max_mm2)
    return _regroup([units[i] for i in chosen], "val")


def _squares(cases: list[Case], side_um: float = _SQUARE_UM) -> list[tuple[Case, Geometry]]:
    return [
        (case, common_area(square, case.region))
        for case in cases
        for square in squares(case.tissue, side_um / case.slide.mpp)
    ]


def _count(case: Case, area: Geometry) -> int:
    near = case.objects[0].geometries[case.objects[0].query(area)]
    return int(shapely.intersects(area, shapely.point_on_surface(near)).sum())


def _regroup(units: list[tuple[Case, Geometry]], split: str) -> list[Case]:
    areas = defaultdict(list)
    for case, area in units:
        areas[case].append(area)
    return [case.within(shapely.multipolygons(merge(parts)), split) for case, parts in areas.items()]
