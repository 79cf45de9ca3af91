"""Sums that add up over regions, slides and processes, and the scores that follow from them."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Counts:
    """Areas are in µm² and lengths in µm, so that slides of different scales pool."""

    overlap_um2: float = 0
    predicted_um2: float = 0
    labelled_um2: float = 0
    filtered_predicted_um2: float = 0
    found: float = 0
    predicted: float = 0
    labelled: float = 0
    # Each object's Dice with its counterpart, weighted by its area, and the sum of those areas.
    predicted_dice_um2: float = 0
    labelled_dice_um2: float = 0
    predicted_objects_um2: float = 0
    labelled_objects_um2: float = 0
    predicted_edge_um: float = 0
    predicted_edge_near_um: float = 0
    labelled_edge_um: float = 0
    labelled_edge_near_um: float = 0
    stray: float = 0
    free_tissue_mm2: float = 0

    def scores(self) -> dict[str, Any]:
        """A score with nothing to divide by is None."""
        predicted_dice = _ratio(self.predicted_dice_um2, self.predicted_objects_um2)
        labelled_dice = _ratio(self.labelled_dice_um2, self.labelled_objects_um2)
        precision = _ratio(self.predicted_edge_near_um, self.predicted_edge_um)
        recall = _ratio(self.labelled_edge_near_um, self.labelled_edge_um)
        edge_f1 = 2 * precision * recall / (precision + recall) if precision and recall else 0.0
        empty = not (self.predicted or self.labelled)
        return {
            "pixel": _area_scores(self.overlap_um2, self.predicted_um2, self.labelled_um2),
            "pixel_filtered": _area_scores(self.overlap_um2, self.filtered_predicted_um2, self.labelled_um2),
            "object": {
                **_detection_scores(self.found, self.predicted, self.labelled),
                "dice": None if empty else ((predicted_dice or 0) + (labelled_dice or 0)) / 2,
                "found": int(self.found),
                "predicted": int(self.predicted),
                "labelled": int(self.labelled),
            },
            "boundary": {"precision": precision, "recall": recall, "f1": None if empty else edge_f1},
            "false_per_mm2": _ratio(self.stray, self.free_tissue_mm2),
        }


def pool(counts: Iterable[Counts]) -> Counts:
    return Counts(*np.sum([astuple(item) for item in (Counts(), *counts)], axis=0).tolist())


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def _detection_scores(both: float, predicted: float, labelled: float) -> dict[str, float | None]:
    return {
        "precision": _ratio(both, predicted),
        "recall": _ratio(both, labelled),
        "f1": _ratio(2 * both, predicted + labelled),
    }


def _area_scores(both: float, predicted: float, labelled: float) -> dict[str, float | None]:
    return {**_detection_scores(both, predicted, labelled), "iou": _ratio(both, predicted + labelled - both)}
