"""Sums that add up over regions, slides and processes, and the scores that follow from them."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass
from typing import Any


@dataclass(frozen=True)
class ObjectCounts:
    """`excused` predictions lie on something doubtful. They are neither right nor wrong, but a report counts them."""

    labelled: int = 0
    found: int = 0
    false: int = 0
    excused: int = 0

    @property
    def f1(self) -> float | None:
        return self.scores()["f1"]

    def scores(self) -> dict[str, Any]:
        """A score with nothing to divide by is None."""
        predicted = self.found + self.false
        return {
            **_detection_scores(self.found, predicted, self.labelled),
            "labelled": self.labelled,
            "found": self.found,
            "predicted": predicted,
            "excused": self.excused,
            "count_error": predicted + self.excused - self.labelled,
        }


@dataclass(frozen=True)
class TractAgreement:
    """On how many labelled tracts the prediction and the labels agree as to whether there is a duct."""

    agreed: int = 0
    duct_missed: int = 0
    duct_invented: int = 0

    def scores(self) -> dict[str, Any]:
        tracts = self.agreed + self.duct_missed + self.duct_invented
        return {"share": _ratio(self.agreed, tracts), "tracts": tracts, **vars(self)}


@dataclass(frozen=True)
class AreaCounts:
    """Areas are in µm² and lengths in µm, so that slides of different scales pool."""

    overlap_um2: float = 0
    predicted_um2: float = 0
    labelled_um2: float = 0
    filtered_predicted_um2: float = 0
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
        empty = not (self.predicted_objects_um2 or self.labelled_objects_um2)
        return {
            "pixel": _area_scores(self.overlap_um2, self.predicted_um2, self.labelled_um2),
            "pixel_filtered": _area_scores(self.overlap_um2, self.filtered_predicted_um2, self.labelled_um2),
            "object": {"dice": None if empty else ((predicted_dice or 0) + (labelled_dice or 0)) / 2},
            "boundary": {"precision": precision, "recall": recall, "f1": None if empty else edge_f1},
            "false_per_mm2": _ratio(self.stray, self.free_tissue_mm2),
        }


def pool[Counts: (ObjectCounts, TractAgreement, AreaCounts)](kind: type[Counts], counts: Iterable[Counts]) -> Counts:
    """Add up counts of one kind, field by field."""
    return kind(*(sum(column) for column in zip(*map(astuple, counts), strict=True)))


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
