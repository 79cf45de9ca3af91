"""The network's input: a detail patch, and a context patch with the same centre and twice the field."""

import cv2
import numpy as np

from macn.slides.slide import Slide


def split_views(wide: np.ndarray, margin_x: int, margin_y: int) -> tuple[np.ndarray, np.ndarray]:
    """The detail view, which is `wide` without its margins, and the context view, which is all of it halved."""
    height, width = wide.shape[:2]
    context = cv2.resize(wide, (width // 2, height // 2), interpolation=cv2.INTER_AREA)  # Bilinear, at a factor of two.
    return wide[margin_y:-margin_y, margin_x:-margin_x], context


def split_pair(wide: np.ndarray) -> np.ndarray:
    """From uint8 (2H, 2W, 3) to (H, W, 6): the centre crop, then the whole image halved."""
    if wide.shape[0] % 4 or wide.shape[1] % 4:
        raise ValueError(
            f"A pair's sides must be even to share a centre, not {wide.shape[1] / 2:g} x {wide.shape[0] / 2:g}."
        )
    detail, context = split_views(wide, wide.shape[1] // 4, wide.shape[0] // 4)
    pair = np.empty((*context.shape[:2], 6), wide.dtype)
    cv2.mixChannels([detail, context], [pair], [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5])
    return pair


def read_pair(slide: Slide, x: float, y: float, width: int, height: int, mpp: float) -> np.ndarray:
    """uint8 (height, width, 6) from one read. (x, y) is the detail patch's top-left corner and `mpp` its scale."""
    step = mpp / slide.mpp
    return split_pair(slide.read(x - width / 2 * step, y - height / 2 * step, 2 * width, 2 * height, mpp))
