"""Colour as absorption by dyes (Beer-Lambert). A dye is a row of red, green and blue optical densities."""

import cv2
import numpy as np

# The first two rows are Ruifrok and Johnston's (2001). The third takes up what they leave, so that nothing is lost.
HAEMATOXYLIN_EOSIN = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [-0.33, -0.08, 0.94]])

# What takes the place of each of those rows. A linear change can't tell collagen from cytoplasm, so each trichrome
# appears twice: with its red dye and with its fibre dye in the place of eosin.
TRICHROMES = np.array(
    [
        [[0.70, 0.70, 0.45], [0.25, 1.00, 0.65], [-0.33, -0.08, 0.94]],
        [[0.35, 0.90, 0.55], [0.85, 0.50, 0.10], [-0.33, -0.08, 0.94]],
        [[0.80, 0.55, 0.45], [0.15, 1.00, 0.75], [-0.33, -0.08, 0.94]],
        [[0.35, 0.90, 0.55], [0.85, 0.25, 0.40], [-0.33, -0.08, 0.94]],
    ]
)

_DENSITY = -np.log((np.arange(256, dtype=np.float32) + 1) / 256)


def optical_density(rgb: np.ndarray) -> np.ndarray:
    return cv2.LUT(rgb, _DENSITY)


def from_optical_density(density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.exp(-density), alpha=256, beta=-1)


def with_dyes(density: np.ndarray, dyes: np.ndarray) -> np.ndarray:
    """The optical density that an image would have if each row of HAEMATOXYLIN_EOSIN were that row of `dyes`."""
    return cv2.transform(density, np.linalg.solve(HAEMATOXYLIN_EOSIN, dyes).T)


def recolour(rgb: np.ndarray, dyes: np.ndarray) -> np.ndarray:
    return from_optical_density(with_dyes(optical_density(rgb), dyes))
