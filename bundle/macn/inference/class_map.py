"""One class's probabilities over a slide, and the outlines in them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import Geometry, Polygon, STRtree

from macn.annotations import Shape
from macn.geometry import grid, merge, outline, rasterize

# A lumen is part of its duct and a vein of its tract; a nodule ringed by fibrosis is larger, and stays a hole.
MAX_HOLE_UM2 = 100_000
_BLOCK_PX = 8

type Place = tuple[int, int, int, int]
"""The x, y, width and height of a tile, in a map's pixels."""


@dataclass(frozen=True)
class ClassMap:
    """Pixels are `mpp` µm, or `step` level-0 pixels, wide. All geometry is in level-0 pixels.

    Attributes:
        places: gives the tiles that have been run, row by row. They don't overlap.
        read: gives the probabilities of one of them, from 0 to 255.
    """

    name: str
    mpp: float
    step: float
    places: Callable[[], Iterable[Place]]
    read: Callable[[Place], np.ndarray]

    def tiles(self, above: float = 0.0) -> Iterator[tuple[int, int, np.ndarray]]:
        """The (x, y, probabilities) of the tiles in which some pixel's probability is above `above`."""
        for place in self.places():
            tile = self.read(place)
            if tile.max() > 255 * above:
                yield place[0], place[1], tile

    def outlines(self, threshold: float) -> list[Shape]:
        """Whole outlines across tile seams, top to bottom, each with its mean probability as `confidence`."""
        pieces, sums = [], []
        for x, y, tile in self.tiles(above=threshold):
            _, numbered = cv2.connectedComponents((tile > 255 * threshold).view(np.uint8), connectivity=4)
            totals = np.bincount(numbered.ravel(), tile.ravel()) / 255
            for number, piece in outline(numbered, grid(x, y, 1)):
                pieces.append(piece)
                sums.append(totals[number])
        if not pieces:
            return []
        # Whole-number coordinates make the joins exact; the scale is applied afterwards.
        wholes = merge(filled(polygon, MAX_HOLE_UM2 / self.mpp**2) for polygon in merge(pieces))
        owner, piece = STRtree(shapely.point_on_surface(pieces)).query(wholes, predicate="contains")
        confidence = np.bincount(owner, np.array(sums)[piece]) / np.bincount(owner, shapely.area(pieces)[piece])
        shapes = [
            Shape(self.name, self._on_slide(polygon.simplify(0).normalize()), {"confidence": round(float(value), 3)})
            for polygon, value in zip(wholes, confidence, strict=True)
        ]
        return sorted(shapes, key=lambda shape: shape.geometry.bounds[1::-1])

    def blocks_above(self, probability: float) -> Geometry:
        """The small squares in which any pixel is above `probability`."""
        blocks = []
        for x, y, tile in self.tiles(above=probability):
            for axis in (0, 1):
                tile = np.maximum.reduceat(tile, range(0, tile.shape[axis], _BLOCK_PX), axis)
            blocks += [piece for _, piece in outline(tile > 255 * probability, grid(x, y, _BLOCK_PX))]
        return self._on_slide(shapely.MultiPolygon(merge(blocks)))

    def means_in(self, outlines: Sequence[Geometry]) -> np.ndarray:
        """The mean probability inside each outline."""
        sums, tree = np.zeros(len(outlines)), STRtree(outlines)
        for x, y, width, height in self.places():
            bounds = np.array([x, y, x + width, y + height]) * self.step
            nearby = tree.query(shapely.box(*bounds))
            if not len(nearby) or not (tile := self.read((x, y, width, height))).any():
                continue
            for index in nearby:
                inside = rasterize([outlines[index]], grid(bounds[0], bounds[1], self.step), width, height)
                sums[index] += tile[inside].sum()
        return np.minimum(sums / 255 * self.step**2 / shapely.area(tree.geometries), 1)

    def _on_slide(self, geometry: Geometry) -> Geometry:
        return shapely.transform(geometry, lambda points: points * self.step)


def filled(polygon: Polygon, max_hole_area: float) -> Polygon:
    return Polygon(polygon.exterior, [ring for ring in polygon.interiors if Polygon(ring).area > max_hole_area])
