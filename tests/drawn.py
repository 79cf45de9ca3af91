"""Drawn slides at low power: cores with a grain and a pattern of their own, on glass."""

import cv2
import numpy as np
import shapely
from shapely import LineString, affinity

from macn.geometry import grid, rasterize
from tests.slides import files
from tests.tiny import written

MPP = 8.0
LIVER = (215, 140, 185)


def core(*points_mm, width_mm=0.8):
    """In pixels, along a line that is given in mm."""
    return LineString(np.array(points_mm) * 1000 / MPP).buffer(width_mm * 500 / MPP, cap_style="flat")


def stained(outline, size, seed, colour=LIVER):
    """The optical density of one piece. Its pattern goes with `seed`, wherever the piece lies."""
    width, height = size
    rng = np.random.default_rng(seed)
    lobules = cv2.GaussianBlur(rng.normal(size=(height, width)).astype(np.float32), (0, 0), 10)
    left, top = (round(edge) for edge in outline.bounds[:2])
    pattern = np.roll(lobules / lobules.std(), (top, left), (0, 1))
    cells = np.random.default_rng([seed, left, top]).normal(size=(height, width))
    amount = (1 + 0.15 * pattern + 0.2 * cells).clip(0.3) * rasterize([outline], grid(0, 0, 1), width, height)
    return amount[..., None] * -np.log(np.array(colour) / 255)


def on_glass(density, glass=files.GLASS):
    noise = np.random.default_rng(0).normal(0, 0.6, density.shape[:2])[..., None]
    return (np.exp(-density) * glass + noise).clip(0, 255).round().astype(np.uint8)


def slide_of(path, pieces, size, colour=LIVER):
    """`pieces` are pairs of an outline and a seed."""
    return written(path, on_glass(sum(stained(outline, size, seed, colour) for outline, seed in pieces)), MPP)


def moved(outline, x_mm, y_mm, degrees=0):
    turned = affinity.rotate(outline, degrees, shapely.centroid(outline))
    return affinity.translate(turned, round(x_mm * 1000 / MPP), round(y_mm * 1000 / MPP))
