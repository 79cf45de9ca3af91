"""Skipping plain parenchyma: a compact model looks first, and a large one only where that one saw anything."""

import numpy as np
import shapely
from shapely import Geometry

from macn.geometry import grid, merge, outline
from macn.inference.probabilities import FLOOR, Probabilities

_BLOCK_PX = 16
# Any trace of the first class counts. Tracts and veins are large, and hard to miss altogether.
_FIRST_CLASS, _OTHER_CLASSES = FLOOR, 0.3


def worth_a_look(screened: Probabilities, classes: int) -> Geometry:
    """The blocks in which any class might be, in level-0 pixels."""
    blocks = []
    for plane in range(classes):
        for x, y, tile in screened.tiles(plane):
            for axis in (0, 1):
                tile = np.maximum.reduceat(tile, range(0, tile.shape[axis], _BLOCK_PX), axis)
            likely = tile > 255 * (_OTHER_CLASSES if plane else _FIRST_CLASS)
            blocks += [piece for _, piece in outline(likely, grid(x, y, _BLOCK_PX))]
    return shapely.transform(shapely.MultiPolygon(merge(blocks)), lambda points: points * screened.step)
