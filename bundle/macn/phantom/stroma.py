"""Fibrous tissue: wavy collagen bundles, and the fibroblasts and lymphocytes among them."""

import cv2
import numpy as np
from shapely import Polygon

from macn.phantom.canvas import Canvas, vary
from macn.phantom.cells import lymphocytes, spindle_nuclei
from macn.phantom.curves import heading, point_in, scatter

MATRIX = (17, 62, 7)
BUNDLE = (19, 104, 11)
CLEFT = (9, 22, 3)
MYOFIBROBLAST = (72, 42, 14)
FIELD_UM = 3
"""The resolution at which the fibres' direction is worked out."""


def paint_stroma(canvas: Canvas, region: Polygon) -> None:
    rng = canvas.rng
    with canvas.inside(region, MATRIX) as layer:
        grain = _grain(layer, region)
        for dye, spacing, width, steps in (
            (BUNDLE, 7.5, 2.6, 9),
            (CLEFT, 8.5, 1.2, 4),
            (BUNDLE, 8, 0.8, 9),
            (MYOFIBROBLAST, 15, 1.3, 4),
        ):
            fibres = _trace(layer, grain, scatter(rng, region, spacing), steps)
            layer.strokes(fibres, width * rng.uniform(0.4, 1.3, len(fibres)), vary(rng, dye, len(fibres), 0.22))
        layer.mottle((40, 0.2), (12, 0.15), (3, 0.18))

        fibroblasts = scatter(rng, region, rng.uniform(19, 26))
        spindle_nuclei(layer, fibroblasts, layer.sample(grain, fibroblasts), 1.9)
        places = scatter(rng, region, 6.5, jitter=0.4)
        from_focus = np.linalg.norm(places - point_in(rng, region), axis=1)
        inflammation = 0.03 + rng.uniform(0, 0.7) * np.exp(-((from_focus / rng.uniform(30, 70)) ** 2))
        lymphocytes(layer, places[rng.random(len(places)) < inflammation])
        layer.crinkle(4.5, 0.7)


def _grain(canvas: Canvas, region: Polygon) -> np.ndarray:
    """The fibres' angle across the canvas. They run along the nearest edge, and so wrap around ducts and vessels."""
    shrink = canvas.mpp / FIELD_UM
    inside = np.pad(cv2.resize(canvas.mask(region), None, fx=shrink, fy=shrink), 1)
    dy, dx = np.gradient(cv2.distanceTransform(inside, cv2.DIST_L2, 5))
    # Doubled angles are averaged, so that opposite slopes agree.
    cos, sin = (cv2.GaussianBlur(part, (0, 0), 2)[1:-1, 1:-1] for part in (dx**2 - dy**2, 2 * dx * dy))
    waves = cv2.GaussianBlur(canvas.rng.normal(0, 1.5, cos.shape), (0, 0), 1.3)
    return np.arctan2(sin, cos) / 2 + np.pi / 2 + waves


def _trace(canvas: Canvas, grain: np.ndarray, starts: np.ndarray, steps: int) -> np.ndarray:
    """Paths (fibre, point, xy) that follow the grain."""
    path = [starts]
    direction = canvas.rng.normal(size=starts.shape)
    for _ in range(steps):
        ahead = heading(canvas.sample(grain, path[-1]) + canvas.rng.normal(0, 0.15, len(starts)))
        direction = ahead * np.sign((ahead * direction).sum(axis=1, keepdims=True))
        path.append(path[-1] + FIELD_UM * direction)
    return np.stack(path, axis=1)
