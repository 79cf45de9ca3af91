"""The one scorer: a slide's objects against its labels, class by class, and those counts pooled into scores."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.tracts import nearest_tracts
from macn.annotations import DUCT, DUCTULE, TRACT, Shape
from macn.data import Case
from macn.geometry import with_middle_in
from macn.metrics import AreaCounts, Matching, ObjectCounts, TractAgreement, Truth, compare, match, pool

_MISTAKES_KEPT = 10


@dataclass(frozen=True)
class Mistake:
    """A false alarm, with the model's confidence in it, or a missed object, with none."""

    name: str
    outline: Geometry
    area_um2: float
    confidence: float | None

    @property
    def is_false(self) -> bool:
        return self.confidence is not None

    @property
    def severity(self) -> float:
        """Ranks false alarms among themselves by their confidence, and misses by their area."""
        return self.area_um2 if self.confidence is None else self.confidence


@dataclass(frozen=True)
class CaseScore:
    """The counts of the classes that a case has labels for. `areas` has an entry for each labelled region."""

    slide: str
    patient: str
    objects: dict[str, ObjectCounts]
    areas: dict[str, list[AreaCounts]]
    agreement: TractAgreement
    mistakes: list[Mistake]


def score_case(case: Case, classes: Sequence[str], counted: Sequence[Shape]) -> CaseScore:
    """Score the objects that a report would count."""
    by_class = {name: [shape for shape in counted if shape.label == name] for name in (*classes, DUCT, DUCTULE)}
    objects, areas, mistakes = {}, {}, []
    for name in filter(case.has_labels_for, classes):
        matching = match_class(case, name, by_class[name])
        objects[name] = object_counts(matching)
        areas[name] = _area_counts(case, name, by_class)
        confidence = {id(shape.geometry): shape.measurements.get("confidence", 1.0) for shape in by_class[name]}
        mistakes += [Mistake(name, wrong, 1e6 * case.mm2(wrong), confidence[id(wrong)]) for wrong in matching.false]
        mistakes += [Mistake(name, missed, 1e6 * case.mm2(missed), None) for missed in matching.missed]
    agreement = _tract_agreement(case, by_class[DUCT]) if DUCT in classes else TractAgreement()
    return CaseScore(case.slide.path.name, case.patient, objects, areas, agreement, mistakes)


def match_class(case: Case, name: str, predicted: Sequence[Shape]) -> Matching:
    doubtful = list(case.doubtful.geometries)
    if name == DUCT:  # The line between duct and ductule is the least sure one in any labels.
        doubtful += list(case.objects[DUCTULE].geometries)
    predictions = with_middle_in([shape.geometry for shape in predicted], case.searched[name])
    return match(name, list(predictions), list(case.labelled(name)), STRtree(doubtful))


def object_counts(matching: Matching) -> ObjectCounts:
    labelled = len(matching.found) + len(matching.missed)
    return ObjectCounts(labelled, len(matching.found), len(matching.false), len(matching.excused))


def _area_counts(case: Case, name: str, predicted: Mapping[str, Sequence[Shape]]) -> list[AreaCounts]:
    """As in the paper, the duct's pixel scores take ductules for ducts."""
    foreground = (DUCT, DUCTULE) if name == DUCT else (name,)
    labels = STRtree([outline for each in foreground for outline in case.objects[each].geometries])
    predictions = STRtree([shape.geometry for each in foreground for shape in predicted[each]])
    truth = Truth(labels, case.doubtful, case.landmarks, case.tissue, case.slide.mpp)
    return [compare(predictions, truth, part) for part in case.searched[name].geometries]


def _tract_agreement(case: Case, predicted_ducts: Sequence[Shape]) -> TractAgreement:
    """A tract that has no labelled duct but has something doubtful is left out, as its truth is not known."""
    tracts = with_middle_in(case.labelled(TRACT), case.searched[DUCT])

    def holds_one_of(outlines: Sequence[Geometry] | np.ndarray) -> np.ndarray:
        holders = nearest_tracts(shapely.centroid(outlines), tracts, case.slide.mpp).values()
        return np.isin(np.arange(len(tracts)), list(holders))

    labelled = holds_one_of(case.objects[DUCT].geometries)
    predicted = holds_one_of([duct.geometry for duct in predicted_ducts])
    known = labelled | ~holds_one_of(case.doubtful.geometries)
    return TractAgreement(
        agreed=int((known & (labelled == predicted)).sum()),
        duct_missed=int((labelled & ~predicted).sum()),
        duct_invented=int((known & ~labelled & predicted).sum()),
    )


def summarise(scores: Sequence[CaseScore], classes: Sequence[str], main: str) -> dict[str, Any]:
    """Pooled scores, and each slide's. Those of the main class are at the top level, and all are under `classes`."""
    slides = [
        {
            "slide": score.slide,
            "patient": score.patient,
            **_pooled([score], classes, main),
            "regions": [asdict(part) for part in score.areas.get(main, [])],
            "mistakes": _worst(score.mistakes, (main, TRACT)),
        }
        for score in sorted(scores, key=lambda score: (score.slide, score.patient))
    ]
    return {**_pooled(scores, classes, main), "slides": slides}


def _worst(mistakes: Sequence[Mistake], classes: Sequence[str]) -> list[dict[str, Any]]:
    """Of each class, the most confident false alarms and the largest misses, with their boxes in level-0 pixels."""
    worst = []
    for name in dict.fromkeys(classes):
        own = sorted((each for each in mistakes if each.name == name), key=lambda each: -each.severity)
        worst += [each for each in own if each.is_false][:_MISTAKES_KEPT]
        worst += [each for each in own if not each.is_false][:_MISTAKES_KEPT]
    return [
        {"class": each.name, "box": list(each.outline.bounds), "area_um2": each.area_um2, "confidence": each.confidence}
        for each in worst
    ]


def _pooled(scores: Sequence[CaseScore], classes: Sequence[str], main: str) -> dict[str, Any]:
    by_class = {}
    for name in classes:
        having = [score for score in scores if name in score.objects]
        if having or name == main:
            areas = pool(AreaCounts, (part for score in having for part in score.areas[name])).scores()
            objects = pool(ObjectCounts, (score.objects[name] for score in having)).scores()
            by_class[name] = {**areas, "object": {**objects, **areas["object"]}}
    headline = [by_class[name]["object"]["f1"] for name in dict.fromkeys([main, TRACT]) if name in by_class]
    headline = [f1 for f1 in headline if f1 is not None]
    return {
        **by_class[main],
        "counts_f1": sum(headline) / len(headline) if headline else None,
        "tract_agreement": pool(TractAgreement, (score.agreement for score in scores)).scores(),
        "classes": by_class,
    }


def flat_scores(result: Mapping[str, Any]) -> dict[str, float]:
    """The pooled scores that exist, under names such as `pixel_iou` and `portal_tract_f1`."""
    groups = ("pixel", "pixel_filtered", "object", "boundary")
    flat = {f"{group}_{name}": value for group in groups for name, value in result[group].items()}
    flat |= {key: result[key] for key in ("false_per_mm2", "threshold", "counts_f1")}
    flat["tract_agreement"] = result["tract_agreement"]["share"]
    for name, scores in result["classes"].items():
        prefix = score_prefix(name)
        flat |= {f"{prefix}_{key}": scores["object"][key] for key in ("precision", "recall", "f1", "count_error")}
        flat[f"{prefix}_iou"] = scores["pixel"]["iou"]
    return {name: value for name, value in flat.items() if value is not None}


def score_prefix(class_name: str) -> str:
    """A class's name in the letters that MLflow allows."""
    return re.sub(r"\W+", "_", class_name.lower())
