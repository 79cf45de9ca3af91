"""Resampling in which a pixel's value depends on where it lies, not on the window around it."""

import math
from collections.abc import Callable

import cv2
import numpy as np

Source = Callable[[int, int, int, int], np.ndarray]

# Positions and weights are rounded to binary fractions, so that float32 arithmetic is exact wherever the window starts.
_SUBPIXELS = 32
_WEIGHT_STEPS = 256


def resample(source: Source, x: float, y: float, width: int, height: int, ratio: float) -> np.ndarray:
    """An image whose corner is at (x, y) in the source and whose pixels each average `ratio` source pixels a side.

    `source(x, y, width, height)` gives any window of whole pixels.
    """
    if _is_whole(x) and _is_whole(y) and _is_whole(ratio) and ratio > 0.5:
        factor = round(ratio)
        pixels = source(round(x), round(y), width * factor, height * factor)
        return pixels if factor == 1 else cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)

    kernel = _box_kernel(ratio)
    left, columns, across = _axis(x, width, ratio, len(kernel))
    top, rows, down = _axis(y, height, ratio, len(kernel))
    pixels = source(left, top, columns, rows)
    if len(kernel) > 1:
        pixels = cv2.sepFilter2D(pixels, -1, kernel, kernel, anchor=(0, 0))
    # OpenCV's fixed-point maps, which are twice as quick as its float ones, and as fine as these positions.
    whole = cv2.merge(np.meshgrid(*((axis // _SUBPIXELS).astype(np.int16) for axis in (across, down))))
    fractions = (down % _SUBPIXELS * _SUBPIXELS).astype(np.uint16)[:, None] + (across % _SUBPIXELS).astype(np.uint16)
    return cv2.remap(pixels, whole, fractions, cv2.INTER_LINEAR)


def _is_whole(value: float) -> bool:
    return abs(value - round(value)) < 1e-7


def _box_kernel(ratio: float) -> np.ndarray:
    """Weights that average about `ratio` neighbours. A whole box is sharper, so it serves ratios just below it."""
    whole = max(math.floor(ratio + 0.25), 1)
    rim = (ratio - whole) / 2
    weights = np.array([rim, *[1] * whole, rim] if rim > 0.01 else [1] * whole)
    edges = np.round(np.cumsum(weights) / weights.sum() * _WEIGHT_STEPS)
    return (np.diff(edges, prepend=0) / _WEIGHT_STEPS).astype(np.float32)


def _axis(start: float, count: int, ratio: float, taps: int) -> tuple[int, int, np.ndarray]:
    """The first source pixel needed, how many are, and at which of their subpixels each kernel starts."""
    exact = start + (np.arange(count) + 0.5) * ratio - taps / 2
    positions = np.floor(exact * _SUBPIXELS + 0.5001).astype(int)  # Off 0.5, so that rounding noise can't tip a tie.
    first, last = (positions[[0, -1]] // _SUBPIXELS).tolist()
    return first, last + 1 + taps - first, positions - first * _SUBPIXELS
