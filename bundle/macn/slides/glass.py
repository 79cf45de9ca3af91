"""The colour of the glass, which may be tinted or dim, and may change across a slide."""

import math

import cv2
import numpy as np
import scipy

from macn.slides.masks import Patches, grown

Colour = tuple[float, float, float]
WHITE: Colour = (255.0, 255.0, 255.0)

_CELL_PX = 8
# In 8-bit grey levels.
_MAX_BLACK = 16
_MIN_GLASS = 140
_MAX_TINT = 60
_MAX_PINK = 5
_NOISE_RANGE = (0.8, 5.0)
# Glass is taken to be pink, the colour of tissue, only if this share of the image's border is plain pink.
_PINK_BORDER = 0.6


def on_white_glass(overview: np.ndarray) -> tuple[np.ndarray, Colour]:
    """The overview as it would be on white glass, and the glass's usual colour. Unscanned areas become white too."""
    height, width = overview.shape[:2]
    unscanned = _unscanned(overview)
    colours, spread = _cells(overview)
    is_fill = (colours == 255).all(axis=2) & (spread == 0)
    is_fill |= cv2.resize(unscanned.view(np.uint8), spread.shape[::-1], interpolation=cv2.INTER_NEAREST) > 0
    is_glass = _glass_cells(colours, spread, is_fill)
    if is_glass.any():
        nearest = scipy.ndimage.distance_transform_edt(~is_glass, return_distances=False, return_indices=True)
        # Where two shades meet, the darker one holds, so that its edge isn't taken for stain.
        glass = cv2.erode(colours[tuple(nearest)], np.ones((3, 3), np.uint8))
        balanced = cv2.divide(overview, cv2.resize(glass, (width, height), interpolation=cv2.INTER_LINEAR), scale=255)
        red, green, blue = np.median(colours[is_glass], axis=0).tolist()
    else:
        balanced, (red, green, blue) = overview.copy(), WHITE
    balanced[unscanned] = 255
    return balanced, (red, green, blue)


def whitened(rgb: np.ndarray, glass: Colour) -> np.ndarray:
    """Any picture of a slide as it would be on white glass."""
    return cv2.transform(rgb, np.diag(255 / np.array(glass)))


def _unscanned(overview: np.ndarray) -> np.ndarray:
    return grown(cv2.inRange(overview, (0,) * 3, (_MAX_BLACK,) * 3) > 0, 2.9)


def _cells(overview: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean colour of each small square, and the standard deviation of green in it."""
    size = tuple(math.ceil(side / _CELL_PX) for side in overview.shape[1::-1])
    green = cv2.subtract(255, cv2.extractChannel(overview, 1)).astype(np.float32)
    mean, mean_square = (cv2.resize(image, size, interpolation=cv2.INTER_AREA) for image in (green, green * green))
    return cv2.resize(overview, size, interpolation=cv2.INTER_AREA), np.sqrt(np.maximum(mean_square - mean**2, 0))


def _glass_cells(colours: np.ndarray, spread: np.ndarray, is_fill: np.ndarray) -> np.ndarray:
    """Glass is pale and plain, and reaches the edge of what was scanned. Tissue has a grain, however pale it is."""
    red, green, blue = colours.astype(np.int16).transpose(2, 0, 1)
    is_pale = ~is_fill & (colours.min(axis=2) >= _MIN_GLASS) & (np.ptp(colours, axis=2) <= _MAX_TINT)
    is_pink = np.minimum(red, blue) - green > _MAX_PINK
    at_border = grown(np.pad(is_fill, 1, constant_values=True), 2)[1:-1, 1:-1] & ~is_fill

    surely_glass = at_border & is_pale & ~is_pink
    noise = 2 * np.median(spread[surely_glass]) if surely_glass.any() else 0
    is_plain = is_pale & (spread <= np.clip(noise, *_NOISE_RANGE))
    if np.count_nonzero(at_border & is_plain & is_pink) < _PINK_BORDER * np.count_nonzero(at_border):
        is_plain &= ~is_pink
    areas = Patches.of(is_plain)
    # A frame of ink or tape may keep the glass from the border.
    return areas.where((areas.count(at_border) > 0) | (areas.area > is_plain.size / 3))
