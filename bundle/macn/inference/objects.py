"""From probabilities to whole objects, joined across tile seams."""

from dataclasses import replace

import numpy as np
import shapely
from shapely import Polygon, STRtree

from macn.analysis.findings import CANDIDATE
from macn.annotations import DUCT, TRACT, VEIN, Shape, label_key
from macn.geometry import grid, merge, outline, rasterize
from macn.inference.probabilities import Probabilities
from macn.inference.touching import part_touching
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
    # Whole-number coordinates make the joins exact; the scale is applied afterwards.
    tiles = probabilities.tiles(plane)
    pieces = merge(piece for x, y, tile in tiles for _, piece in outline(tile > 255 * threshold, grid(x, y, 1)))
    min_area_px = model.min_area_um2 / model.mpp**2
    if plane == 0:
        pieces = [part for piece in pieces for part in part_touching(piece, probabilities, threshold, min_area_px)]
    wholes = merge(_fill(piece, _MAX_HOLE_UM2 / model.mpp**2) for piece in pieces)
    wholes = [whole for whole in wholes if whole.area >= min_area_px]
    confidence = _mean_probabilities(wholes, probabilities, plane, threshold)
    objects = [
        Shape(
            model.classes[plane],
            shapely.transform(polygon.simplify(0).normalize(), lambda points: points * probabilities.step),
            {"confidence": round(float(value), 3)},
        )
        for polygon, value in zip(wholes, confidence, strict=True)
    ]
    return sorted(objects, key=lambda shape: shape.geometry.bounds[1::-1])


def _mean_probabilities(
    objects: list[Polygon], probabilities: Probabilities, plane: int, threshold: float
) -> np.ndarray:
    """Over the pixels above the threshold, so that a filled lumen doesn't count."""
    tree, sums = STRtree(objects), np.zeros((len(objects), 2))
    for x, y, tile in probabilities.tiles(plane):
        height, width = tile.shape
        for index in tree.query(shapely.box(x, y, x + width, y + height)):
            left, top, right, bottom = np.clip(np.array(objects[index].bounds, int) - (x, y, x, y), 0, None)
            values = tile[top:bottom, left:right]
            if values.size:
                inside = rasterize([objects[index]], grid(x + left, y + top, 1), *values.shape[::-1])
                counted = values[inside & (values > 255 * threshold)]
                sums[index] += counted.sum() / 255, counted.size
    return sums[:, 0] / sums[:, 1]


def _fill(polygon: Polygon, max_area: float) -> Polygon:
    return Polygon(polygon.exterior, [ring for ring in polygon.interiors if Polygon(ring).area > max_area])
