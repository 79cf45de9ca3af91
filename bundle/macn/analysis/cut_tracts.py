"""Whether a portal tract is whole, or cut by the edge of the specimen."""

import math

import cv2
import numpy as np
import shapely
from shapely import Geometry

from macn.geometry import grid, rasterize
from macn.slides import Slide, Specimen
from macn.slides.glass import whitened
from macn.slides.masks import Patches, grown, opened, shrunk
from macn.stains import optical_density

# A tract is cut if this share of its convex outline is bare: it has no liver between itself and the glass.
_BARE_SHARE = 0.1
_POINTS = 100
# The specimen's outline is right to within this. So is the outline of a tract.
_ROUGH_UM = 16
_AROUND_UM = 70
_MPP, _MAX_SIDE_PX = 1.0, 1500
# Glass has under this share of the tissue's optical density.
_GLASS_DENSITY = 0.3
_MIN_COLOUR_DIFFERENCE = 0.04


def is_cut(slide: Slide, specimen: Specimen, tract: Geometry) -> bool:
    places = np.arange(_POINTS) / _POINTS
    points = shapely.line_interpolate_point(tract.convex_hull.exterior, places, normalized=True)
    reach = _AROUND_UM / slide.mpp
    window = tract.envelope.buffer(reach, join_style="mitre")
    outside = window.difference(shapely.make_valid(shapely.clip_by_rect(specimen.outline, *window.bounds)))
    if np.mean(shapely.dwithin(outside, points, 2 * _ROUGH_UM / slide.mpp)) < _BARE_SHARE:
        return False
    return _bare_share(slide, specimen, tract, shapely.get_coordinates(points), window, outside) >= _BARE_SHARE


def _bare_share(
    slide: Slide, specimen: Specimen, tract: Geometry, points: np.ndarray, window: Geometry, outside: Geometry
) -> float:
    """The edge is looked at closely, as a rim of one cell's width is enough to make a tract whole."""
    left, top, right, bottom = window.bounds
    step = max(_MPP / slide.mpp, max(right - left, bottom - top) / _MAX_SIDE_PX)
    mpp, size = step * slide.mpp, (math.ceil((right - left) / step), math.ceil((bottom - top) / step))
    density = optical_density(whitened(slide.read(left, top, *size, mpp), specimen.glass))
    in_tract, off_specimen = (rasterize([area], grid(left, top, step), *size) for area in (tract, outside))
    rough_px = _ROUGH_UM / mpp

    strength = density.sum(axis=2)
    is_stained = strength > _GLASS_DENSITY * np.median(strength[~off_specimen] if not off_specimen.all() else 1)
    surely_glass = shrunk(off_specimen, rough_px)
    # Sinusoids that open on the edge are too narrow to pass for glass.
    clear = Patches.of(opened(~is_stained & grown(off_specimen, rough_px), 3 / mpp) | surely_glass)
    glass = clear.where(clear.count(off_specimen) > 0)

    columns, rows = ((points - (left, top)) / step).astype(int).T
    gap_px = cv2.distanceTransform((~glass).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[rows, columns]
    # An outline may stop short of the edge. What lies between is then more of the tract.
    rim = is_stained & ~in_tract & grown(in_tract, rough_px) & grown(glass, rough_px)
    liver = is_stained & ~glass & ~grown(in_tract, rough_px)
    is_more_tract = _looks_like(density, rim, in_tract & is_stained, liver)
    return float(np.mean(gap_px <= (rough_px if is_more_tract else 1.5)))


def _looks_like(density: np.ndarray, area: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Whether an area's mean colour is clearly nearer to that of the first mask than to that of the second."""
    if not (area.any() and first.any() and second.any()):
        return False
    colour, one, other = (density[mask].mean(axis=0) for mask in (area, first, second))
    margin = _MIN_COLOUR_DIFFERENCE * np.linalg.norm(other)
    return bool(np.linalg.norm(colour - one) + margin < np.linalg.norm(colour - other))
