"""What tissue looks like, in a few numbers, so that a model can tell when a slide is unlike its training data."""

from collections.abc import Sequence

import cv2
import numpy as np
import scipy
from shapely import Geometry

from macn.geometry import polygons_of, random_point
from macn.slides import Slide

# A slide is unfamiliar when its typical patch is further than this from every remembered one, in units of `_SCALES`.
_UNFAMILIAR_DISTANCE = 1.0

_PATCH_PX, _MPP = 64, 1.0
# A difference that the eye just notices in: median L, a and b, their spread, and the logarithm of fine contrast.
_SCALES = np.array([8, 5, 5, 5, 4, 4, 0.4])


def describe_tissue(areas: Sequence[tuple[Slide, Geometry]], patches: int) -> list[list[float]]:
    """Colour and texture of about `patches` places, shared evenly among the slides. No pixel can be had from them."""
    rng = np.random.default_rng(0)
    described = []
    for index in np.linspace(0, len(areas), patches, endpoint=False).astype(int):
        slide, area = areas[index]
        if not (parts := polygons_of(area)):
            continue
        sizes = np.array([part.area for part in parts])
        x, y = (
            random_point(parts[rng.choice(len(parts), p=sizes / sizes.sum())], rng) - _PATCH_PX * _MPP / slide.mpp / 2
        )
        lab = cv2.cvtColor(slide.read(x, y, _PATCH_PX, _PATCH_PX, _MPP).astype(np.float32) / 255, cv2.COLOR_RGB2Lab)
        stained = (lab[..., 0] < 85) | (np.hypot(lab[..., 1], lab[..., 2]) > 8)
        if stained.mean() > 0.5:
            contrast = np.abs(cv2.Laplacian(lab[..., 0], cv2.CV_32F))[stained].mean()
            described.append([*np.median(lab[stained], axis=0), *lab[stained].std(axis=0), np.log1p(contrast)])
    return np.round(np.array(described, float), 2).tolist()


def is_unfamiliar(distance: float | None) -> bool:
    return (distance or 0) > _UNFAMILIAR_DISTANCE


def unfamiliarity(remembered: Sequence[Sequence[float]], slide: Slide, tissue: Geometry) -> float | None:
    """The median distance from the slide's patches to the nearest remembered one; None if either has none."""
    seen = describe_tissue([(slide, tissue)], 48) if remembered else []
    if not seen:
        return None
    distances, _ = scipy.spatial.KDTree(np.array(remembered) / _SCALES).query(np.array(seen) / _SCALES)
    return round(float(np.median(distances)), 2)
