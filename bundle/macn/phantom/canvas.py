"""A section before it has colours: how much of each dye lies at each pixel. Lengths are in µm."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import product
from math import ceil

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike
from shapely import Geometry

from macn.geometry import grid, rasterize
from macn.phantom.curves import heading

Dye = tuple[float, float, float]
"""Amounts from 0 to 255 of the red plasma stain, the collagen stain and the nuclear stain."""

EMPTY: Dye = (0, 0, 0)
SUBPIXEL_BITS = 4
TILE_PX = 1024


def vary(rng: Generator, dye: Dye, count: int, spread: float = 0.12) -> np.ndarray:
    """`count` stronger and weaker takes of one dye."""
    return np.clip(rng.lognormal(0, spread, (count, 1)) * rng.lognormal(0, spread / 2, (count, 3)) * dye, 0, 255)


@dataclass(frozen=True)
class Canvas:
    pixels: np.ndarray
    mpp: float
    rng: Generator
    corner_px: tuple[int, int] = (0, 0)

    @property
    def size_px(self) -> tuple[int, int]:
        return self.pixels.shape[1], self.pixels.shape[0]

    def to_px(self, points: np.ndarray) -> np.ndarray:
        return points / self.mpp - self.corner_px

    def sample(self, field: np.ndarray, points: np.ndarray) -> np.ndarray:
        """The values at `points` of an image, at any resolution, that covers the canvas."""
        size = np.array(field.shape[1::-1])
        x, y = np.clip(self.to_px(points) / self.size_px * size, 0, size - 1).astype(int).T
        return field[y, x]

    def window(self, region: Geometry) -> Canvas:
        """The part of this canvas that bounds `region`, sharing its pixels."""
        (left, top), (right, bottom) = np.maximum(self.to_px(np.reshape(region.bounds, (2, 2))), 0).astype(int)
        corner = self.corner_px[0] + left, self.corner_px[1] + top
        return replace(self, pixels=self.pixels[top : bottom + 1, left : right + 1], corner_px=corner)

    def mask(self, region: Geometry) -> np.ndarray:
        left, top = self.corner_px
        return rasterize([region], grid(left * self.mpp, top * self.mpp, self.mpp), *self.size_px).view(np.uint8)

    @contextmanager
    def inside(self, region: Geometry, ground: Dye | None = None) -> Iterator[Canvas]:
        """Yield a canvas, filled with `ground` if one is given, of which only what lies in `region` is kept."""
        window = self.window(region)
        layer = replace(window, pixels=window.pixels.copy())
        if ground is not None:
            cv2.rectangle(layer.pixels, (0, 0), layer.size_px, ground, cv2.FILLED)
        yield layer
        cv2.copyTo(layer.pixels, window.mask(region), window.pixels)

    def fill(self, region: Geometry, dye: Dye) -> None:
        window = self.window(region)
        window.pixels[window.mask(region) > 0] = dye

    def polygons(self, outlines: Sequence[np.ndarray] | np.ndarray, dyes: ArrayLike) -> None:
        """Fill convex outlines."""
        for outline, dye in zip(outlines, np.broadcast_to(dyes, (len(outlines), 3)).tolist(), strict=True):
            cv2.fillConvexPoly(self.pixels, self._fixed(outline), dye, cv2.LINE_8, SUBPIXEL_BITS)

    def ellipses(
        self, centres: np.ndarray, radii: ArrayLike, dyes: ArrayLike, aspects: ArrayLike = 1, angles: ArrayLike = 0
    ) -> None:
        """Fill ellipses that have the area of circles of `radii`, and are `aspects` times as long as wide."""
        radius, aspect, angle = (np.broadcast_to(value, len(centres))[:, None] for value in (radii, aspects, angles))
        cos, sin = heading(np.linspace(0, 2 * np.pi, 20, endpoint=False)).T
        # OpenCV also fills the pixels that an outline only touches.
        long, short = (np.maximum(radius * aspect**power - 0.4 * self.mpp, 0) for power in (0.5, -0.5))
        offsets = (long * cos)[..., None] * heading(angle) + (short * sin)[..., None] * heading(angle + np.pi / 2)
        self.polygons(centres[:, None] + offsets, dyes)

    def strokes(self, paths: np.ndarray, widths: ArrayLike, dyes: ArrayLike) -> None:
        """Draw lines, given as (line, point, xy)."""
        widths_px = np.maximum(1, np.broadcast_to(widths, len(paths)) / self.mpp).round().astype(int).tolist()
        each_dye = np.broadcast_to(dyes, (len(paths), 3)).tolist()
        for path, width, dye in zip(self._fixed(paths), widths_px, each_dye, strict=True):
            cv2.polylines(self.pixels, [path], False, dye, width, cv2.LINE_8, SUBPIXEL_BITS)

    def noise(self, scale: float, strength: float) -> np.ndarray:
        """A uint8 image of blotches about `scale` wide, that depart from 128 by up to the share `strength`."""
        width, height = (min(side, ceil(side * self.mpp / scale) + 1) for side in self.size_px)
        reach = round(127 * strength)
        coarse = self.rng.integers(128 - reach, 129 + reach, (height, width), dtype=np.uint8)
        return cv2.resize(coarse, self.size_px, interpolation=cv2.INTER_CUBIC)

    def mottle(self, *grains: tuple[float, float]) -> None:
        """Make the dyes uneven, by noise of each (scale, strength)."""
        gain = self.noise(*grains[0])
        for grain in grains[1:]:
            cv2.multiply(gain, self.noise(*grain), gain, scale=1 / 128)
        cv2.multiply(self.pixels, cv2.merge([gain] * 3), self.pixels, scale=1 / 128)

    def crinkle(self, scale: float, depth: float) -> None:
        """Push what has been drawn about by up to `depth`, so that no line is straight and no disc round."""
        for top, left in product(*(range(0, side, TILE_PX) for side in self.pixels.shape[:2])):
            tile = replace(self, pixels=self.pixels[top : top + TILE_PX, left : left + TILE_PX])
            x, y = ((tile.noise(scale, 1) - np.float32(128)) * (depth / 127 / self.mpp) for _ in "xy")
            relative = cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP
            tile.pixels[:] = cv2.remap(tile.pixels, x, y, relative, borderMode=cv2.BORDER_REPLICATE)

    def blurred(self, image: np.ndarray, sigma: float) -> np.ndarray:
        return cv2.GaussianBlur(image, (0, 0), sigma / self.mpp)

    def _fixed(self, points: np.ndarray) -> np.ndarray:
        """OpenCV's fixed-point coordinates, which count from a pixel's centre."""
        return ((self.to_px(points) - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
