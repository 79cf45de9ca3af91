"""Which labelled tissue trains a model, and which chooses among its checkpoints."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import shapely
from shapely import Geometry

from macn.data.case import Case
from macn.data.history import History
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
    history: History = field(default_factory=History)

    def describe(self) -> dict[str, Any]:
        def rows(cases: list[Case]) -> list[dict[str, Any]]:
            return [
                {
                    "slide": case.slide.path.name,
                    "patient": case.patient,
                    "objects": _objects(case),
                    "regions": [list(part.bounds) for part in case.parts.geometries],
                }
                for case in cases
            ]

        return {"method": self.method, "train": rows(self.train), "validation": rows(self.validation)}


def split_cases(cases: Sequence[Case], share: float, max_mm2: float, history: History | None = None) -> Split:
    """Use the manifest's validation rows, or set aside `share` of its training rows.

    The choice doesn't depend on the run's seed, so runs on one manifest are validated on the same tissue.
    Validation looks at about `max_mm2` of tissue at most.

    Args:
        history: of a model that is fine-tuned. What it was trained on is not set aside, and what it was validated on
            is set aside again, so that it is never scored on its own training data.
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
    else:
        labelled = train
        train, validation, method = _divide(labelled, share, history or History())
        if history and history.trained and not any(map(_objects, validation)):
            train, validation, method = _divide(labelled, share, History())
            method += ". The starting model was trained on all labelled objects, so the check favours it"
    # The whole of it stays out of later trainings, also where only a sample is scored.
    held_out, validation = validation, _at_most(validation, max_mm2)
    counts = [sum(map(_objects, side)) for side in (train, validation)]
    log.info("Training on %d objects, validating on %d: %s.", *counts, method)
    if not counts[0]:
        raise ManifestError(f"No '{cases[0].main_class}' lies inside the training rows' regions. Label some first.")
    if validation and not counts[1]:
        raise ManifestError(
            f"No '{cases[0].main_class}' lies in the validation data ({method}), so it can't tell a good model from "
            "a blind one. Label some more, or set `validation_share` to 0 to train without validation."
        )
    if share and not validation:
        raise ManifestError(
            f"Validation needs a '{cases[0].main_class}' to set aside, and there is none to spare. "
            "Label some more, or set `validation_share` to 0 to train without validation."
        )
    return Split(train, validation, method, (history or History()).extended(train, held_out))


def _divide(cases: list[Case], share: float, history: History) -> tuple[list[Case], list[Case], str]:
    """Keep each side of `history` as it was, and divide what is new."""
    patients_with_objects = {case.patient for case in cases if _objects(case)}
    by_patient = len({case.patient for case in cases}) >= _ENOUGH_UNITS and len(patients_with_objects) > 1
    train, validation, new = history.divide(cases, whole_patients=by_patient)
    held_out_objects, all_objects = sum(map(_objects, validation)), sum(map(_objects, cases))
    if new and held_out_objects < max(1, share * all_objects):
        keep_one = not any(map(_objects, train))
        new, more = _by_patient(new, share, keep_one) if by_patient else _by_region(new, share, keep_one)
        validation += more
    unit = "patients" if by_patient else "regions"
    reason = "" if by_patient else ", as there are too few patients"
    return _joined([*train, *new]), _joined(validation), f"whole {unit} set aside from the training rows{reason}"


def _objects(case: Case) -> int:
    return len(case.labelled(case.main_class))


def _set_aside(counts: Sequence[int], share: float, keep_one: bool) -> set[int]:
    """About `share` of the units with objects and of those without. With `keep_one`, training keeps one of each."""
    order = np.random.default_rng(0).permutation(len(counts)).tolist()
    chosen: set[int] = set()
    for group in ([i for i in order if counts[i]], [i for i in order if not counts[i]]):
        # A unit that holds most of the objects is for training.
        group.sort(key=lambda i: counts[i] > sum(counts) / 2)
        chosen.update(group[: min(max(1, round(share * len(group))), len(group) - int(keep_one))])
    return chosen


def _by_patient(cases: list[Case], share: float, keep_one: bool) -> tuple[list[Case], list[Case]]:
    counts: dict[str, int] = defaultdict(int)
    for case in cases:
        counts[case.patient] += _objects(case)
    patients = list(counts)
    aside = {patients[i] for i in _set_aside(list(counts.values()), share, keep_one)}
    return (
        [case for case in cases if case.patient not in aside],
        [case.within(case.region, "val") for case in cases if case.patient in aside],
    )


def _by_region(cases: list[Case], share: float, keep_one: bool) -> tuple[list[Case], list[Case]]:
    units = [(case, part) for case in cases for part in case.parts.geometries]
    units_with_objects = sum(_count(*unit) > 0 for unit in units)
    if len(units) < _ENOUGH_UNITS or units_with_objects < 2 or any(map(_has_whole_cores, cases)):
        # The largest squares that leave objects for both sides.
        for side_um in (_SQUARE_UM, _SQUARE_UM / 2, _SQUARE_UM / 4):
            units = _squares(cases, side_um)
            if sum(_count(*unit) > 0 for unit in units) > 1:
                break
    aside = _set_aside([_count(*unit) for unit in units], share, keep_one)
    return (
        _regroup([unit for i, unit in enumerate(units) if i not in aside], "train"),
        _regroup([units[i] for i in sorted(aside)], "val"),
    )


def _has_whole_cores(case: Case) -> bool:
    """As after a sign-off, which speaks of tracts in all the tissue, and of ducts only in the tracts."""
    return case.region.area > 2 * sum(shapely.area(case.searched[case.main_class].geometries))


def _at_most(cases: list[Case], max_mm2: float) -> list[Case]:
    """A fixed sample of squares. Those with objects are rare, so up to half of the sample is kept for them."""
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
    objects = case.objects[case.main_class]
    near = objects.geometries[objects.query(area)]
    return int(shapely.intersects(area, shapely.point_on_surface(near)).sum())


def _joined(cases: list[Case]) -> list[Case]:
    """One case for each label file, where a file's old and new regions have come to the same side."""
    groups = defaultdict(list)
    for case in cases:
        groups[id(case.annotations)].append(case)
    return [
        first.within(shapely.union_all([first.region, *(case.region for case in others)]), first.split)
        if others
        else first
        for first, *others in groups.values()
    ]


def _regroup(units: list[tuple[Case, Geometry]], split: str) -> list[Case]:
    areas = defaultdict(list)
    for case, area in units:
        areas[case].append(area)
    return [case.within(shapely.multipolygons(merge(parts)), split) for case, parts in areas.items()]
