"""From probabilities to whole objects, joined across tile seams."""

from dataclasses import replace

import cv2
import numpy as np
import shapely
from shapely import Polygon, STRtree

from macn.analysis.findings import CANDIDATE
from macn.annotations import DUCT, TRACT, VEIN, Shape, label_key
from macn.geometry import grid, merge, outline
from macn.inference.probabilities import Probabilities
from macn.networks import Model

# A lumen is part of its duct and a vein of its tract; a nodule ringed by fibrosis is larger, and stays a hole.
_MAX_HOLE_UM2 = 100_000
_OTHER_CLASS_THRESHOLD, _CANDIDATE_THRESHOLD = 0.5, 0.2
# Discs 50 µm and 30 µm across.
_MIN_UM2 = {label_key(TRACT): 2000, label_key(VEIN): 700}


def find_structures(probabilities: Probabilities, model: Model) -> list[Shape]:
    """The objects of every class, with the first class as ducts, and weaker candidates for a reviewer."""
    ducts = [replace(shape, label=DUCT) for shape in find_objects(probabilities, model)]
    taken = STRtree([duct.geometry for duct in ducts])
    weak = find_objects(probabilities, replace(model, threshold=min(model.threshold, _CANDIDATE_THRESHOLD)))
    weak = [replace(shape, label=CANDIDATE) for shape in weak if not len(taken.query(shape.geometry, "intersects"))]
    return ducts + weak + find_other_classes(probabilities, model)


def find_other_classes(probabilities: Probabilities, model: Model) -> list[Shape]:
    """Tracts and other large structures, without specks and without the steps of their pixels."""
    shapes = []
    for plane, name in enumerate(model.classes[1:], 1):
        large = replace(model, min_area_um2=_MIN_UM2.get(label_key(name), model.min_area_um2))
        for shape in find_objects(probabilities, large, plane):
            shapes.append(replace(shape, geometry=shape.geometry.simplify(probabilities.step)))
    return shapes


def find_objects(probabilities: Probabilities, model: Model, plane: int = 0) -> list[Shape]:
    """The objects of one class in level-0 pixels, top to bottom, each with its mean probability as `confidence`."""
    threshold = model.threshold if plane == 0 else _OTHER_CLASS_THRESHOLD
    pieces, sums = [], []
    for x, y, tile in probabilities.tiles(plane):
        _, numbered = cv2.connectedComponents((tile > 255 * threshold).view(np.uint8), connectivity=4)
        totals = np.bincount(numbered.ravel(), tile.ravel()) / 255
        for number, piece in outline(numbered, grid(x, y, 1)):
            pieces.append(piece)
            sums.append(totals[number])
    if not pieces:
        return []
    # Whole-number coordinates make the joins exact; the scale is applied afterwards.
    wholes = merge(_fill(polygon, _MAX_HOLE_UM2 / model.mpp**2) for polygon in merge(pieces))
    owner, piece = STRtree(shapely.point_on_surface(pieces)).query(wholes, predicate="contains")
    confidence = np.bincount(owner, np.array(sums)[piece]) / np.bincount(owner, shapely.area(pieces)[piece])
    objects = [
        Shape(
            model.classes[plane],
            shapely.transform(polygon.simplify(0).normalize(), lambda points: points * probabilities.step),
            {"confidence": round(float(value), 3)},
        )
        for polygon, value in zip(wholes, confidence, strict=True)
        if polygon.area * model.mpp**2 >= model.min_area_um2
    ]
    return sorted(objects, key=lambda shape: shape.geometry.bounds[1::-1])


def _fill(polygon: Polygon, max_area: float) -> Polygon:
    return Polygon(polygon.exterior, [ring for ring in polygon.interiors if Polygon(ring).area > max_area])
