"""From amounts of dye to the colours that a scanner records, by the Beer-Lambert law."""

import cv2
import numpy as np

from macn.phantom.canvas import Canvas
from macn.phantom.plan import Collagen

# The optical density in red, green and blue of 100 units of each dye.
SCARLET = np.array([0.17, 1.0, 0.76])
FUCHSIN = np.array([0.24, 0.98, 0.46])
COLLAGEN_DYES = {"blue": np.array([1.12, 0.66, 0.2]), "green": np.array([1.15, 0.36, 0.48])}
HAEMATOXYLIN = np.array([0.72, 0.72, 0.5])

DENSITY_STEPS = 64
"""Steps of a uint8 in one unit of optical density."""
LENS_BLUR_UM = 0.33


def stain(canvas: Canvas, collagen: Collagen) -> np.ndarray:
    """An RGB image, in the hues and strengths of one random staining batch."""
    rng = canvas.rng
    plasma = SCARLET + rng.random() * (FUCHSIN - SCARLET)
    dyes = np.stack([plasma, COLLAGEN_DYES[collagen], HAEMATOXYLIN], axis=1)
    dyes *= rng.uniform(0.85, 1.2, 3) * rng.uniform(0.93, 1.07, (3, 3))
    glass = rng.uniform(240, 246) + rng.uniform(-2, 2, 3)
    canvas.mottle((260, 0.09), (45, 0.05), (1, 0.17))
    density = canvas.blurred(cv2.transform(canvas.pixels, dyes * DENSITY_STEPS / 100), LENS_BLUR_UM)
    transmitted = glass * np.exp(-np.arange(256)[:, None, None] / DENSITY_STEPS)
    return cv2.LUT(density, transmitted.round().astype(np.uint8), density)
