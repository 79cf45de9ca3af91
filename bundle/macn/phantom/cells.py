"""Nuclei and blood, which every kind of tissue has."""

import numpy as np
from numpy.typing import ArrayLike

from macn.phantom.canvas import Canvas, vary

DENSE_CHROMATIN = (80, 25, 135)
OPEN_CHROMATIN = (66, 22, 64)
RED_CELL = (185, 0, 0)


def round_nuclei(canvas: Canvas, centres: np.ndarray, radius: float, angles: ArrayLike, darkness: float = 1) -> None:
    """Epithelial nuclei: a dark membrane around pale chromatin with a few dark clumps."""
    rng, count = canvas.rng, len(centres)
    radii, aspects = radius * rng.lognormal(0, 0.11, count), rng.uniform(1, 1.3, count)
    canvas.ellipses(centres, radii, vary(rng, DENSE_CHROMATIN, count), aspects, angles)
    canvas.ellipses(centres, radii - 0.7, vary(rng, OPEN_CHROMATIN, count, 0.16) * (1, 1, darkness), aspects, angles)
    for size in 0.3, 0.17, 0.17:
        canvas.ellipses(centres + rng.normal(0, 0.28 * radius, (count, 2)), size * radii, DENSE_CHROMATIN)


def spindle_nuclei(canvas: Canvas, centres: np.ndarray, angles: np.ndarray, radius: float = 2) -> None:
    """The long nuclei of fibroblasts, endothelium and smooth muscle."""
    rng, count = canvas.rng, len(centres)
    radii = radius * rng.uniform(0.8, 1.2, count)
    canvas.ellipses(centres, radii, vary(rng, DENSE_CHROMATIN, count, 0.18), rng.uniform(2.5, 6, count), angles)


def lymphocytes(canvas: Canvas, centres: np.ndarray) -> None:
    rng, count = canvas.rng, len(centres)
    dyes = vary(rng, DENSE_CHROMATIN, count, 0.18)
    canvas.ellipses(centres, rng.uniform(2, 2.9, count), dyes, rng.uniform(1, 1.3, count), rng.uniform(0, np.pi, count))


def red_cells(canvas: Canvas, centres: np.ndarray) -> None:
    """Discs at every tilt, thinner in the middle."""
    rng, count = canvas.rng, len(centres)
    aspects, angles, dyes = rng.uniform(1, 2.4, count), rng.uniform(0, np.pi, count), vary(rng, RED_CELL, count)
    radii = 3 / np.sqrt(aspects)
    canvas.ellipses(centres, radii, dyes, aspects, angles)
    canvas.ellipses(centres, 0.4 * radii, 0.7 * dyes, aspects, angles)
