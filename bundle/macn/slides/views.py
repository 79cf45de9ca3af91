import cv2
import numpy as np


def split_views(wide: np.ndarray, margin_px: int) -> tuple[np.ndarray, np.ndarray]:
    """The detail view, which is `wide` without its margin, and the context view, which is all of it halved."""
    height, width = wide.shape[:2]
    context = cv2.resize(wide, (width // 2, height // 2), interpolation=cv2.INTER_AREA)  # Bilinear, at a factor of two.
    return wide[margin_px:-margin_px, margin_px:-margin_px], context
