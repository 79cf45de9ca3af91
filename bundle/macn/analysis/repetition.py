"""Whether one group of pieces repeats another: in outline, and in the pattern of light and dark within it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
import scipy
from shapely import Geometry

from macn.geometry import grid, rasterize
from macn.slides import Slide

_STEP_UM = 40.0
_MAX_POINTS = 400
_ALIGNING_STEPS = 12
_MIN_OVERLAP = 0.7
# Two straight cores from one needle have the same outline, so an outline decides alone only if it is distinctive:
# if it fits this much better than its mirror image does.
_DISTINCTIVE = 0.15
_MIN_CORRELATION = 0.3


@dataclass(frozen=True)
class Sample:
    """Points of the tissue in µm, on a grid, each with how much darker it is than its surroundings."""

    points: np.ndarray
    pattern: np.ndarray

    @classmethod
    def of(cls, slide: Slide, piece: Geometry) -> Sample:
        left, top, right, bottom = piece.bounds
        step = _STEP_UM / slide.mpp
        size = math.ceil((right - left) / step), math.ceil((bottom - top) / step)
        inside = rasterize([piece], grid(left, top, step), *size)
        green = slide.read(left, top, *size, _STEP_UM)[..., 1].astype(np.float32)
        # The rim of every core is paler than its middle, which must not pass for a shared pattern.
        weight = cv2.erode(inside.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0).astype(np.float32)

        def local_mean(sigma_px: float) -> np.ndarray:
            total, count = (cv2.GaussianBlur(image, (0, 0), sigma_px) for image in (green * weight, weight))
            return total / np.maximum(count, 1e-6)

        pattern = (local_mean(8) - local_mean(1.2)) * weight
        rows, columns = np.nonzero(inside)
        points = np.column_stack([columns, rows]) * _STEP_UM + np.array([left, top]) * slide.mpp
        return cls(points, pattern[inside])

    @classmethod
    def joined(cls, samples: Sequence[Sample]) -> Sample:
        return cls(np.concatenate([s.points for s in samples]), np.concatenate([s.pattern for s in samples]))

    @cached_property
    def tree(self) -> scipy.spatial.KDTree:
        return scipy.spatial.KDTree(self.points)


@dataclass(frozen=True)
class _Fit:
    """The share of one sample that lies on the other, and the correlation of their patterns there."""

    overlap: float
    correlation: float


def is_repeat(first: Sample, second: Sample) -> bool:
    smaller, larger = sorted((first, second), key=lambda sample: len(sample.points))
    if len(smaller.points) < 20:
        return False
    fits = [fit for fit in _fits(smaller, larger) if fit.overlap >= _MIN_OVERLAP]
    if not fits:
        return False
    if max(fit.correlation for fit in fits) >= _MIN_CORRELATION:
        return True
    mirrored = _fits(Sample(smaller.points * (-1, 1), smaller.pattern), larger)
    return max(fit.overlap for fit in fits) - max(fit.overlap for fit in mirrored) >= _DISTINCTIVE


def _fits(moving: Sample, fixed: Sample) -> list[_Fit]:
    """One fit for each likely start: not turned, and with the long axes laid together either way round."""
    turn = _long_axis(fixed.points) - _long_axis(moving.points)
    fits = []
    for angle in (0, turn, turn + np.pi):
        points = (moving.points - moving.points.mean(axis=0)) @ _rotation(angle) + fixed.points.mean(axis=0)
        distance, nearest = fixed.tree.query(_aligned(points, fixed), distance_upper_bound=_STEP_UM)
        on_tissue = np.isfinite(distance)
        ours, theirs = moving.pattern[on_tissue], fixed.pattern[nearest[on_tissue]]
        correlation = ours @ theirs / max(np.linalg.norm(ours) * np.linalg.norm(theirs), 1e-6)
        fits.append(_Fit(float(on_tissue.mean()), float(correlation)))
    return fits


def _aligned(points: np.ndarray, fixed: Sample) -> np.ndarray:
    """Iterative closest points: turn and shift the points so that those off the tissue come onto it."""
    stride = max(len(points) // _MAX_POINTS, 1)
    for _ in range(_ALIGNING_STEPS):
        some = points[::stride]
        distance, nearest = fixed.tree.query(some)
        # Points that are on the tissue would hold all others in place, and a lost fragment would drag them away.
        is_off = distance > _STEP_UM
        if not is_off.any():
            break
        weights = np.where(is_off, 1 / np.maximum(distance / np.median(distance[is_off]), 1), 0.1)
        middle, target = (np.average(each, 0, weights) for each in (some, fixed.points[nearest]))
        moments = (weights[:, None] * (some - middle)).T @ (fixed.points[nearest] - target)
        angle = math.atan2(moments[0, 1] - moments[1, 0], np.trace(moments))
        points = (points - middle) @ _rotation(angle) + target
    return points


def _long_axis(points: np.ndarray) -> float:
    (xx, xy), (_, yy) = np.cov(points.T)
    return math.atan2(2 * xy, xx - yy) / 2


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
