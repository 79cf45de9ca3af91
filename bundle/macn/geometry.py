"""Outlines and pixels. Coordinates are (x, y); pixel (i, j) covers [i, i + 1) x [j, j + 1)."""

import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import shapely
from affine import Affine
from rasterio import features
from rasterio.errors import NotGeoreferencedWarning
from shapely import Geometry, MultiPolygon, Polygon, STRtree

# GDAL expects maps of the Earth.
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning)


def grid(x: float, y: float, step: float) -> Affine:
    """The map from an image's pixels to level-0 pixels, if its corner is at (x, y) and a pixel is `step` wide."""
    return Affine(step, 0, x, 0, step, y)


def polygons_of(geometry: Geometry) -> list[Polygon]:
    """The non-empty polygons inside any geometry; its points and lines are dropped."""
    if isinstance(geometry, Polygon):
        return [] if geometry.is_empty else [geometry]
    return [polygon for part in getattr(geometry, "geoms", ()) for polygon in polygons_of(part)]


def common_area(first: Geometry, second: Geometry) -> MultiPolygon:
    """The intersection without the lines and points where the two only touch, which later overlays can't take."""
    return MultiPolygon(polygons_of(first.intersection(second)))


def rasterize(shapes: Iterable[Geometry], to_slide: Affine, width: int, height: int) -> np.ndarray:
    """A boolean (height, width) image: true where a pixel's centre lies inside one of the shapes."""
    polygons = [polygon for shape in shapes for polygon in polygons_of(shape)]
    if not polygons:
        return np.zeros((height, width), bool)
    return features.rasterize(polygons, (height, width), transform=to_slide, dtype="uint8").astype(bool)


def outline(labels: np.ndarray, to_slide: Affine) -> Iterator[tuple[int, Polygon]]:
    """Each edge-connected patch of equal non-zero value, as a valid polygon along its pixels' borders."""
    values = labels.astype(np.uint8 if labels.dtype in (bool, np.uint8) else np.int32, copy=False)
    if not values.any():
        return
    for shape, value in features.shapes(values, mask=values != 0, transform=to_slide):
        for polygon in polygons_of(shapely.make_valid(shapely.geometry.shape(shape))):
            yield int(value), polygon


def merge(polygons: Iterable[Geometry]) -> list[Polygon]:
    """Join the polygons that overlap or share an edge. Time follows the size of each group, not of all."""
    return polygons_of(shapely.disjoint_subset_union_all(list(polygons)))


def with_middle_in(shapes: Sequence[Geometry] | np.ndarray, areas: STRtree) -> np.ndarray:
    """Those of `shapes` whose middle lies in one of `areas`."""
    outlines = np.array(shapes, object)
    return outlines[np.unique(areas.query(shapely.point_on_surface(outlines), predicate="intersects")[0])]


def squares(area: Geometry, side: float) -> list[Polygon]:
    """The squares of a grid through (0, 0) that `area` reaches into, row by row. Time follows the area."""
    found: set[tuple[int, int]] = set()
    for part in polygons_of(area):
        left, top, right, bottom = np.array(part.bounds) / side
        columns, rows = np.meshgrid(np.arange(np.floor(left), right), np.arange(np.floor(top), bottom))
        shapely.prepare(part)
        # Shrunk a little, so that sharing only an edge doesn't count.
        inner = shapely.box(*(side * np.array([columns + 1e-6, rows + 1e-6, columns + 1 - 1e-6, rows + 1 - 1e-6])))
        hit = shapely.intersects(part, inner)
        found.update(zip(rows[hit].astype(int).tolist(), columns[hit].astype(int).tolist(), strict=True))
    return [shapely.box(x * side, y * side, (x + 1) * side, (y + 1) * side) for y, x in sorted(found)]


def box_sides(geometry: Geometry) -> np.ndarray:
    """The side lengths of the smallest rectangle, at any angle, that holds the geometry."""
    return np.linalg.norm(np.diff(shapely.get_coordinates(shapely.oriented_envelope(geometry)), axis=0), axis=1)


def random_point(polygon: Geometry, rng: np.random.Generator) -> np.ndarray:
    """An (x, y) drawn evenly from a polygon; from a sliver, some point on it."""
    left, top, right, bottom = polygon.bounds
    shapely.prepare(polygon)
    points = rng.uniform((left, top), (right, bottom), (64, 2))
    points = points[shapely.contains_xy(polygon, points)]
    return points[0] if len(points) else np.array(polygon.point_on_surface().coords[0])
