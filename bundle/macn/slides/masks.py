"""Operations on boolean images. Distances are in pixels, and an image is taken to go on past its edges as it ends."""

import math
from dataclasses import dataclass

import cv2
import numpy as np


def grown(mask: np.ndarray, radius_px: float) -> np.ndarray:
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) <= radius_px


def shrunk(mask: np.ndarray, radius_px: float) -> np.ndarray:
    return ~grown(~mask, radius_px)


def opened(mask: np.ndarray, radius_px: float) -> np.ndarray:
    """Without the parts that a disc doesn't fit into."""
    return grown(shrunk(mask, radius_px), radius_px + 0.5) & mask


def closed(mask: np.ndarray, radius_px: float) -> np.ndarray:
    """With the gaps filled that a disc can't enter."""
    margin = math.ceil(radius_px) + 1
    padded = np.pad(mask, margin, mode="edge")
    return shrunk(grown(padded, radius_px), radius_px)[margin:-margin, margin:-margin] | mask


def without_holes(mask: np.ndarray) -> np.ndarray:
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(mask.astype(np.uint8), contours, -1, 1, cv2.FILLED).view(bool)


@dataclass(frozen=True)
class Patches:
    """The connected parts of a mask. `area` and `span` have an entry for each, after one for the background."""

    numbers: np.ndarray
    area: np.ndarray
    span: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> Patches:
        _, numbers, boxes, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
        span = np.hypot(boxes[:, cv2.CC_STAT_WIDTH], boxes[:, cv2.CC_STAT_HEIGHT])
        area = boxes[:, cv2.CC_STAT_AREA]
        area[0] = 0
        return cls(numbers, area, span)

    def count(self, pixels: np.ndarray) -> np.ndarray:
        """How many of `pixels` each patch holds."""
        return np.bincount(self.numbers[pixels & (self.numbers > 0)], minlength=len(self.area))

    def share(self, pixels: np.ndarray) -> np.ndarray:
        return self.count(pixels) / np.maximum(self.area, 1)

    def where(self, chosen: np.ndarray) -> np.ndarray:
        """The mask of the chosen patches."""
        return (chosen & (self.area > 0))[self.numbers]
