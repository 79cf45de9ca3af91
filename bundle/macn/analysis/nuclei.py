"""The size of nuclei, which is much the same in every liver and so tells whether a slide's scale is right."""

import cv2
import numpy as np
from shapely import Geometry

from macn.geometry import squares
from macn.slides import Slide
from macn.stains import optical_density

# Of the most distinct nuclei, by their dark core. Twice the right scale, or half, lands outside.
_USUAL_DIAMETER_UM = (2.9, 7.0)
_MPP, _MAX_SLIDE_MPP = 0.5, 1.1
_PATCH_PX, _PATCHES = 256, 8
_DIAMETERS_UM = 1.7 * 2 ** (np.arange(10) / 3)
_NUCLEI, _MIN_CONTRAST, _MAX_UNEVENNESS = 40, 0.08, 0.4


def scale_notice(slide: Slide, tissue: Geometry) -> str | None:
    """What to tell the user if the nuclei don't fit the slide's scale."""
    diameter_um = nuclear_diameter_um(slide, tissue)
    smallest, largest = _USUAL_DIAMETER_UM
    if diameter_um is None or smallest <= diameter_um <= largest:
        return None
    size, likely_mpp = ("small", 2 * slide.mpp) if diameter_um < smallest else ("large", slide.mpp / 2)
    return (
        f"The nuclei don't fit the scale: at {slide.mpp:.3g} µm per pixel they are too {size}. "
        f"If the scale is nearer {likely_mpp:.2g}, every figure is wrong. Check it, and give it with --mpp."
    )


def nuclear_diameter_um(slide: Slide, tissue: Geometry) -> float | None:
    """None if the slide is too coarse, or shows too few nuclei."""
    if slide.mpp > _MAX_SLIDE_MPP:
        return None
    places = [square for square in squares(tissue, _PATCH_PX * _MPP / slide.mpp) if tissue.contains(square.centroid)]
    spots = []
    for square in places[:: max(len(places) // _PATCHES, 1)][:_PATCHES]:
        x, y = square.bounds[:2]
        spots += _dark_spots(slide.read(x, y, _PATCH_PX, _PATCH_PX, _MPP))
    if len(spots) < 2 * _NUCLEI:
        return None
    most_distinct = np.array(sorted(spots, reverse=True)[:_NUCLEI])
    return float(np.exp(np.log(most_distinct[:, 1]).mean()))


def _dark_spots(rgb: np.ndarray) -> list[tuple[float, float]]:
    """The contrast and diameter of round, dark spots. Haematoxylin absorbs red, which cytoplasm lets through."""
    density = optical_density(np.ascontiguousarray(rgb[..., 0]))
    contrast = np.array([_roundness(density, float(diameter) / _MPP / 8**0.5) for diameter in _DIAMETERS_UM])
    nearby = np.array([cv2.dilate(one_size, np.ones((5, 5), np.uint8)) for one_size in contrast])
    is_peak = (contrast == nearby) & (contrast > _MIN_CONTRAST)
    is_peak[1:] &= contrast[1:] >= nearby[:-1]
    is_peak[:-1] &= contrast[:-1] >= nearby[1:]
    return list(zip(contrast[is_peak].tolist(), _DIAMETERS_UM[np.nonzero(is_peak)[0]].tolist(), strict=True))


def _roundness(density: np.ndarray, sigma_px: float) -> np.ndarray:
    """The lesser of the two curvatures, which is high on a disc of this size and nought on a fibre or an edge."""
    blurred = cv2.GaussianBlur(density, (0, 0), sigma_px)
    xx, yy, xy = (cv2.Sobel(blurred, -1, *orders, ksize=1) for orders in ((2, 0), (0, 2), (1, 1)))
    mean, difference = -(xx + yy) / 2, cv2.magnitude((xx - yy) / 2, xy / 4)
    return sigma_px**2 * (mean - difference) * (difference < _MAX_UNEVENNESS * mean)
