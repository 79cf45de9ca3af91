"""Predicted outlines against labelled ones. Areas are exact, so no score depends on a pixel grid."""

from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.geometry import common_area, merge, squares
from macn.metrics.counts import Counts

BOUNDARY_TOLERANCE_UM = 2.0
PAPER_PATCH_UM = 64.0


@dataclass(frozen=True)
class Truth:
    """A slide's labels, in level-0 pixels of `mpp` µm.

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


def compare(predictions: STRtree, truth: Truth, region: Geometry) -> Counts:
    """Count within one region. An object belongs to it if half of the object lies in the part that counts."""
    labels, guesses = _near(truth.objects, region), _near(predictions, region)
    labelled, predicted = _union(labels), _union(guesses)
    counted = region.difference(_union(_near(truth.doubtful, region)).difference(labelled))
    labelled_outline, predicted_outline = labelled.boundary, predicted.boundary
    labelled_edge, predicted_edge = (_line_inside(line, counted) for line in (labelled_outline, predicted_outline))
    labelled, predicted = common_area(labelled, counted), common_area(predicted, counted)
    kept = _union(squares(_union(_near(truth.landmarks, region)), PAPER_PATCH_UM / truth.mpp))
    labels, guesses = _mostly_inside(labels, counted), _mostly_inside(guesses, counted)

    guess, label, overlap = _overlaps(labels, guesses)
    dice = 2 * overlap / (shapely.area(guesses)[guess] + shapely.area(labels)[label])
    of_guess, of_label = _largest(guess, overlap), _largest(label, overlap)

    um, um2, tolerance = truth.mpp, truth.mpp**2, BOUNDARY_TOLERANCE_UM / truth.mpp
    return Counts(
        overlap_um2=predicted.intersection(labelled).area * um2,
        predicted_um2=predicted.area * um2,
        labelled_um2=labelled.area * um2,
        filtered_predicted_um2=predicted.intersection(kept).area * um2,
        found=len(found_among(labels, guesses)),
        predicted=len(guesses),
        labelled=len(labels),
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


def found_among(labels: np.ndarray, guesses: np.ndarray) -> set[int]:
    """Which labels are found. One prediction finds one at most: the one it overlaps most, if it covers half of it."""
    guess, label, overlap = _overlaps(labels, guesses)
    return {int(label[i]) for i in _largest(guess, overlap) if overlap[i] >= labels[label[i]].area / 2}


def _overlaps(labels: np.ndarray, guesses: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair that meets: the index of its guess, that of its label, and their common area."""
    guess, label = STRtree(labels).query(guesses, predicate="intersects")
    return guess, label, shapely.area(shapely.intersection(guesses[guess], labels[label]))


def _near(shapes: STRtree, region: Geometry) -> np.ndarray:
    return shapes.geometries[np.sort(shapes.query(region, predicate="intersects"))]


def _union(shapes: np.ndarray | list) -> Geometry:
    return shapely.MultiPolygon(merge(shapes))


def _mostly_inside(shapes: np.ndarray, area: Geometry) -> np.ndarray:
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
