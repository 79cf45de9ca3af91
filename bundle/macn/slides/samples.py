"""What a few small windows of a slide tell that its header doesn't: the plane in focus, and the bits in use."""

from collections.abc import Sequence

import cv2
import numpy as np

_USUAL_BITS = (8, 10, 12, 14, 16)


def sharpest(planes: Sequence[Sequence[np.ndarray]]) -> int:
    """The index of the focal plane with the most detail, given the same windows of each."""
    return int(np.argmax([sum(map(_detail, windows)) for windows in planes]))


def _detail(rgb: np.ndarray) -> float:
    # Blurred a little, as every plane has the camera's noise.
    green = cv2.GaussianBlur(rgb[..., 1].astype(np.float32), (0, 0), 1)
    return float(cv2.Laplacian(green, cv2.CV_32F).var())


def bits_in_use(windows: Sequence[np.ndarray]) -> int:
    """Cameras store 10 to 14 bits in 16, and don't always say so. In brightfield, the top of the range is in use."""
    scanned = [window for window in windows if window.min() < window.max()] or windows
    brightest = np.median([window[..., :3].max() for window in scanned])
    return next(bits for bits in _USUAL_BITS if brightest < 2**bits)


def as_eight_bits(pixels: np.ndarray, bits: int) -> np.ndarray:
    return pixels if pixels.dtype == np.uint8 else np.minimum(pixels >> (bits - 8), 255).astype(np.uint8)
