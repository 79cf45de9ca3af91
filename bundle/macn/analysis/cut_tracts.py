"""Whether a portal tract is whole, or cut by the edge of the specimen."""

import math

import cv2
import numpy as np
import shapely
from shapely import Geometry

from macn.geometry import grid, rasterize
from macn.slides import Slide, Specimen, find_specimen
from macn.slides.glass import whitened
from macn.slides.masks import Patches, grown, opened, shrunk
from macn.stains import optical_density

# A tract is cut if this share of its convex outline is bare: it has no liver between itself and the glass.
_BARE_SHARE = 0.1
_POINTS = 100
# The specimen's outline is right to within this. So is the outline of a tract.
_ROUGH_UM = 16
_AROUND_UM = 120
_MPP, _MAX_SIDE_PX = 1.0, 1500
# Glass has under this share of the tissue's optical density.
_GLASS_DENSITY = 0.3
_MAX_CRUMB_UM2, _MIN_GAP_UM = 2500, 10
_MIN_COLOUR_DIFFERENCE = 0.04


def is_cut(slide: Slide, tract: Geometry) -> bool:
    specimen = find_specimen(slide)
    places = np.arange(_POINTS) / _POINTS
    points = shapely.line_interpolate_point(tract.convex_hull.exterior, places, normalized=True)
    reach = _AROUND_UM / slide.mpp
    window = tract.envelope.buffer(reach, join_style="mitre")
    outside = window.difference(shapely.make_valid(shapely.clip_by_rect(specimen.outline, *window.bounds)))
    if np.mean(shapely.dwithin(outside, points, reach)) < _BARE_SHARE:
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
    # The specimen's outline takes in the crumbs along a ragged edge. Sinusoids are too narrow to pass for glass.
    stained_parts = Patches.of(is_stained & ~surely_glass)
    is_crumb = (stained_parts.count(in_tract) == 0) & (stained_parts.area * mpp**2 < _MAX_CRUMB_UM2)
    clear = Patches.of(opened(~is_stained | stained_parts.where(is_crumb), _MIN_GAP_UM / 2 / mpp) | surely_glass)
    glass = clear.where(clear.count(off_specimen) > 0)

    columns, rows = ((points - (left, top)) / step).astype(int).T
    gap_px = cv2.distanceTransform((~glass).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)[rows, columns]
    # An outline may stop short of the edge. What lies between is then more of the tract.
    rim = is_stained & ~in_tract & grown(in_tract, rough_px) & grown(glass, rough_px)
    liver = is_stained & ~glass & ~grown(in_tract, rough_px)
    if _looks_like(density, rim, in_tract & is_stained, liver):
        return float(np.mean(gap_px <= rough_px))
    # An outline that does touch the glass was meant to follow the edge, and wanders about it.
    touches = gap_px <= max(1, 0.75 / step)  # Within a pixel, of this picture or of a coarser slide.
    return float(np.mean(gap_px <= rough_px / 2)) if touches.any() else 0.0


def _looks_like(density: np.ndarray, area: np.ndarray, first: np.ndarray, second: np.ndarray) -> bool:
    """Whether an area's mean colour is clearly nearer to that of the first mask than to that of the second."""
    if not (area.any() and first.any() and second.any()):
        return False
    colour, one, other = (density[mask].mean(axis=0) for mask in (area, first, second))
    margin = _MIN_COLOUR_DIFFERENCE * np.linalg.norm(other)
    return bool(np.linalg.norm(colour - one) + margin < np.linalg.norm(colour - other))
