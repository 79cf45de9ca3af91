"""Scoring a model on labelled slides."""

from collections.abc import Mapping, Sequence
from typing import Any

from macn.data import Case
from macn.inference import ObjectFinder, Prediction, SlideInferer
from macn.model import Model
from macn.scoring.cases import CaseScore, score_case, summarise


def score_prediction(case: Case, prediction: Prediction, model: Model[Any]) -> CaseScore:
    return score_case(case, list(model.all_rules), ObjectFinder(prediction, model).counted())


def score_model(inferer: SlideInferer, cases: Sequence[Case]) -> list[CaseScore]:
    """A score for each case. Its labelled part is segmented with the very tiles of a whole-slide run."""
    scores = []
    for case in cases:
        prediction = inferer.around(case.slide, case.region)
        scores.append(score_prediction(case, prediction, inferer.model))
        prediction.close()
    return scores


def pooled_result(scores: Sequence[CaseScore], model: Model[Any]) -> dict[str, Any]:
    return {**summarise(scores, list(model.all_rules), model.main_class), "threshold": model.threshold}


def describe_counts(result: Mapping[str, Any]) -> str:
    parts = []
    for name, scores in result["classes"].items():
        found, labelled, predicted = (scores["object"][key] for key in ("found", "labelled", "predicted"))
        parts.append(f"{name} {found} of {labelled} found, {predicted - found} false")
    return "; ".join([*parts, f"IoU {result['pixel']['iou'] or 0:.3f}"])
