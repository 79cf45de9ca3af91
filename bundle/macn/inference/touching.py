"""Parting objects that touch. The network is taught a gap between them, but often shows it only as a dip."""

import cv2
import numpy as np
from shapely import Polygon
from skimage.segmentation import watershed

from macn.geometry import grid, outline, rasterize
from macn.inference.probabilities import Probabilities

# A core begins this share of the way from the threshold to certainty.
_CORE = 0.7
# Of an object. One that is mostly doubtful has dips everywhere, and would be counted several times.
_CORE_SHARE = 0.7
_MAX_WINDOW_PX = 4096**2
# A larger hole is a lumen, whose wall is one object however faint parts of it are.
_LUMEN_SHARE = 0.15


def part_touching(
    polygon: Polygon, probabilities: Probabilities, threshold: float, min_area_px: float
) -> list[Polygon]:
    """One object for each core of near certainty, parted along the dips. Coordinates are the probabilities' pixels."""
    left, top, right, bottom = map(int, polygon.bounds)
    window = grid(left, top, 1), right - left, bottom - top
    lumen = max((Polygon(ring).area for ring in polygon.interiors), default=0) > _LUMEN_SHARE * polygon.area
    if lumen or polygon.area < 2 * min_area_px or polygon.envelope.area > _MAX_WINDOW_PX:
        return [polygon]
    inside, values = rasterize([polygon], *window), probabilities.window(left, top, right, bottom)
    sure = (inside & (values > 255 * (threshold + _CORE * (1 - threshold)))).view(np.uint8)
    _, cores, statistics, _ = cv2.connectedComponentsWithStats(sure, connectivity=8)
    large = statistics[:, cv2.CC_STAT_AREA] >= min_area_px
    if large[1:].sum() < 2 or sure.sum() < _CORE_SHARE * polygon.area:
        return [polygon]
    basins = watershed(255 - values, cores * large[cores], mask=inside)
    # A line of background keeps them apart in the mask too.
    basins[cv2.dilate(basins.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > basins] = 0
    return [piece for _, piece in outline(basins, window[0])]
