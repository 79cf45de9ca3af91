"""Predicted areas and edges against labelled ones. Areas are exact, so no score depends on a pixel grid."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.geometry import common_area, merge, squares
from macn.metrics.counts import AreaCounts
from macn.metrics.matching import overlaps, union_near

BOUNDARY_TOLERANCE_UM = 2.0
PAPER_PATCH_UM = 64.0


@dataclass(frozen=True)
class Truth:
    """A slide's labels of one class, in level-0 pixels of `mpp` µm.

    Attributes:
        objects: the outlines to be found.
        doubtful: where nothing counts, except under an object.
        landmarks: all labelled tracts, vessels and ducts; the paper scored only patches that touch one.
    """

    objects: STRtree
    doubtful: STRtree
    landmarks: STRtree
    tissue: Geometry
    mpp: float


def compare(predictions: STRtree, truth: Truth, region: Geometry) -> AreaCounts:
    """Count within one region. An object belongs to it if half of the object lies in the part that counts."""
    labelled, predicted = union_near(truth.objects, region), union_near(predictions, region)
    counted = region.difference(union_near(truth.doubtful, region).difference(labelled))
    labelled_outline, predicted_outline = labelled.boundary, predicted.boundary
    labelled_edge, predicted_edge = (_line_inside(line, counted) for line in (labelled_outline, predicted_outline))
    labelled, predicted = common_area(labelled, counted), common_area(predicted, counted)
    kept = shapely.MultiPolygon(merge(squares(union_near(truth.landmarks, region), PAPER_PATCH_UM / truth.mpp)))
    labels, guesses = _mostly_inside(truth.objects, counted), _mostly_inside(predictions, counted)

    guess, label, overlap = overlaps(guesses, labels)
    dice = 2 * overlap / (shapely.area(guesses)[guess] + shapely.area(labels)[label])
    of_guess, of_label = _largest(guess, overlap), _largest(label, overlap)

    um, um2, tolerance = truth.mpp, truth.mpp**2, BOUNDARY_TOLERANCE_UM / truth.mpp
    return AreaCounts(
        overlap_um2=predicted.intersection(labelled).area * um2,
        predicted_um2=predicted.area * um2,
        labelled_um2=labelled.area * um2,
        filtered_predicted_um2=predicted.intersection(kept).area * um2,
        predicted_dice_um2=float(dice[of_guess] @ shapely.area(guesses[guess[of_guess]])) * um2,
        labelled_dice_um2=float(dice[of_label] @ shapely.area(labels[label[of_label]])) * um2,
        predicted_objects_um2=float(shapely.area(guesses).sum()) * um2,
        labelled_objects_um2=float(shapely.area(labels).sum()) * um2,
        predicted_edge_um=predicted_edge.length * um,
        predicted_edge_near_um=_length_near(predicted_edge, labelled_outline, tolerance) * um,
        labelled_edge_um=labelled_edge.length * um,
        labelled_edge_near_um=_length_near(labelled_edge, predicted_outline, tolerance) * um,
        stray=len(guesses) - len(set(guess[overlap > 0])),
        free_tissue_mm2=(truth.tissue.intersection(counted).area - labelled.area) * um2 / 1e6,
    )


def _mostly_inside(outlines: STRtree, area: Geometry) -> np.ndarray:
    shapes = outlines.geometries[np.sort(outlines.query(area, predicate="intersects"))]
    shapely.prepare(area)
    inside = shapely.contains(area, shapes)
    cut = shapes[~inside]
    inside[~inside] = shapely.area(shapely.intersection(cut, area)) >= shapely.area(cut) / 2
    return shapes[inside]


def _line_inside(line: Geometry, area: Geometry) -> Geometry:
    """An outline that runs along the edge of what counts can't be judged."""
    return line.difference(area.boundary).intersection(area)


def _largest(owner: np.ndarray, overlap: np.ndarray) -> np.ndarray:
    """For each owner, the index of its pair with the largest overlap."""
    order = np.argsort(-overlap, kind="stable")
    return order[np.unique(owner[order], return_index=True)[1]]


def _length_near(edge: Geometry, other: Geometry, tolerance: float) -> float:
    """The length of `edge` within `tolerance` of `other`, in steps of half the tolerance."""
    if edge.is_empty or other.is_empty:
        return 0.0
    points, line = shapely.get_coordinates(shapely.get_parts(edge.segmentize(tolerance / 2)), return_index=True)
    joined = line[1:] == line[:-1]
    start, end = points[:-1][joined], points[1:][joined]
    shapely.prepare(other)
    near = shapely.dwithin(other, shapely.points((start + end) / 2), tolerance)
    return float(np.linalg.norm(end - start, axis=1)[near].sum())
