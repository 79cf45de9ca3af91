"""The length of a needle core, along its middle."""

import math

import cv2
import numpy as np
import shapely
import skimage
from shapely import Geometry, LineString, Polygon
from shapely.ops import substring

from macn.geometry import box_sides, grid, polygons_of, rasterize

_MAX_CORE_WIDTH_UM = 2500
MIN_PIECE_UM2 = 50_000
_RASTER_UM = 25


def core_lengths_mm(tissue: Geometry, mpp: float) -> list[float] | None:
    """The length of each core, longest first; None if a piece is too wide to have come from a needle."""
    pieces = _pieces_in_um(tissue, mpp)
    if any(2 * _radius(piece) > _MAX_CORE_WIDTH_UM for piece in pieces):
        return None
    return sorted((_length(*core) / 1000 for piece in pieces for core in _cores(piece)), reverse=True)


def middle_lines(tissue: Geometry, mpp: float) -> list[LineString]:
    """One along each core, in level-0 pixels."""
    lines = [middle for piece in _pieces_in_um(tissue, mpp) for _, middle in _cores(piece)]
    return [shapely.transform(line, lambda points: points / mpp) for line in lines]


def _pieces_in_um(tissue: Geometry, mpp: float) -> list[Polygon]:
    pieces = [shapely.transform(Polygon(p.exterior), lambda points: points * mpp) for p in polygons_of(tissue)]
    return [piece.simplify(_RASTER_UM / 2) for piece in pieces if piece.area >= MIN_PIECE_UM2]


def _radius(piece: Polygon) -> float:
    return shapely.maximum_inscribed_circle(piece, _RASTER_UM / 2).length


def _cores(piece: Polygon) -> list[tuple[Polygon, LineString]]:
    """Each with its middle line. Cores that touch are one piece: first comes the longest path, then its branches."""
    middle = _middle_line(piece)
    half_width = np.median(shapely.distance(shapely.points(middle.coords), piece.exterior))
    beside = piece.difference(middle.buffer(1.5 * half_width, quad_segs=2))
    thick = beside.buffer(-0.4 * half_width, quad_segs=2).buffer(0.4 * half_width, quad_segs=2)
    # A bulge or a corner is shorter than a core is wide.
    branches = [part for part in polygons_of(thick) if part.area >= max(MIN_PIECE_UM2, 4 * half_width**2)]
    return [(piece, middle), *(core for branch in branches for core in _cores(branch))]


def _length(piece: Polygon, middle: LineString) -> float:
    radius = _radius(piece)
    if middle.length < 5 * radius:
        return float(box_sides(piece).max())
    # Near its ends the line swerves into a corner, so there it is replaced by a straight run to the edge.
    trunk = substring(middle, 1.5 * radius, -1.5 * radius)
    length = trunk.simplify(radius / 5).length
    for line in (trunk, trunk.reverse()):
        end, behind = (np.array(line.interpolate(distance).coords[0]) for distance in (0, 2 * radius))
        ray = LineString([end, end + (end - behind) * 2 * radius / np.linalg.norm(end - behind)])
        length += ray.intersection(piece).length
    return length


def _middle_line(piece: Polygon) -> LineString:
    """The route between the two farthest points that keeps furthest from the edge."""
    left, top, right, bottom = np.array(piece.bounds) + np.array([-1, -1, 1, 1]) * 2 * _RASTER_UM
    size = math.ceil((right - left) / _RASTER_UM), math.ceil((bottom - top) / _RASTER_UM)
    inside = rasterize([piece.buffer(_RASTER_UM)], grid(left, top, _RASTER_UM), *size)
    depth = cv2.distanceTransform(inside.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    ends = [np.unravel_index(depth.argmax(), depth.shape)]
    for _ in range(2):
        distances, _ = skimage.graph.MCP_Geometric(np.where(inside, 1.0, np.inf)).find_costs(ends[-1:])
        ends.append(np.unravel_index(np.nan_to_num(distances, posinf=0).argmax(), depth.shape))
    cost = np.where(inside, 1 / np.maximum(depth, 1) ** 2, np.inf)
    route, _ = skimage.graph.route_through_array(cost, ends[1], ends[2])
    return LineString((np.array(route)[:, ::-1] + 0.5) * _RASTER_UM + (left, top))
