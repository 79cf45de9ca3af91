"""Collagen on a blue or green trichrome."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine
from shapely import Geometry

from macn.geometry import grid, merge, outline, rasterize
from macn.slides import Slide, read_tissue
from macn.stains import optical_density

_MPP, _SCREEN_MPP = 2.0, 4.5
_MAP_FACTOR = 4
_MIN_DENSITY = 0.2
# Red's part of the red and green density. Cytoplasm has about 0.3; aniline blue and light green, 0.45 to 0.7.
_FIBRE_RED_SHARE = 0.42
# Nuclei can reach that share too, but they are greyer: they absorb blue nearly as much as red.
_FIBRE_RED_TO_BLUE = 1.3
_MIN_FIBRE_SHARE, _MIN_PLASMA_SHARE = 0.003, 0.25


@dataclass(frozen=True)
class Collagen:
    """`fraction` is of the tissue's area. `outline` is where fibres are dense, at 8 µm, in level-0 pixels."""

    fraction: float
    outline: Geometry


def fibre_mask(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = cv2.split(optical_density(rgb))
    return (red > _MIN_DENSITY) & (red > _FIBRE_RED_SHARE * (red + green)) & (red > _FIBRE_RED_TO_BLUE * blue)


def is_trichrome(slide: Slide, tissue: Geometry) -> bool:
    """Whether there are blue or green fibres among red cells. H&E lacks the first, and immunostains the second."""
    counts = np.zeros(3)
    for _, rgb in read_tissue(slide, tissue, max(_SCREEN_MPP, slide.mpp)):
        red, green, blue = cv2.split(optical_density(rgb))
        stained = cv2.max(red, green) > _MIN_DENSITY
        counts += [
            np.count_nonzero(m) for m in (stained, fibre_mask(rgb), stained & (green > 1.5 * red) & (green > blue))
        ]
    return bool(counts[1] > _MIN_FIBRE_SHARE * counts[0] and counts[2] > _MIN_PLASMA_SHARE * counts[0])


def measure_collagen(slide: Slide, tissue: Geometry) -> Collagen:
    fibres, pieces = 0, []
    step = _MPP / slide.mpp
    for to_slide, rgb in read_tissue(slide, tissue, _MPP):
        side = len(rgb)
        near = shapely.clip_by_rect(tissue, *(to_slide @ (0, 0)), *(to_slide @ (side, side)))
        mask = fibre_mask(rgb) & rasterize([near], to_slide, side, side)
        fibres += int(np.count_nonzero(mask))
        dense = cv2.resize(mask.astype(np.float32), (side // _MAP_FACTOR,) * 2, interpolation=cv2.INTER_AREA) > 0.3
        # In whole cells of the map, so that pieces join exactly.
        x, y = np.round(~Affine.scale(step * _MAP_FACTOR) @ (to_slide.c, to_slide.f))
        pieces += [piece for _, piece in outline(dense, grid(x, y, 1))]
    wholes = shapely.MultiPolygon([whole for whole in merge(pieces) if whole.area >= 4])
    return Collagen(fibres * step**2 / tissue.area, shapely.transform(wholes, lambda p: p * step * _MAP_FACTOR))
