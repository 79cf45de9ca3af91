"""From the vertices that people draw to valid polygons, and back to the rounded ones that are written."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import shapely
from numpy.typing import ArrayLike
from shapely import Geometry, MultiPolygon, Polygon, affinity

from macn.annotations import limits
from macn.annotations.model import UNCLASSIFIED, Annotations, Shape
from macn.errors import AnnotationError
from macn.geometry import polygons_of

DECIMALS = 2


class Collector:
    """Gathers a file's shapes, and counts what is left out."""

    def __init__(self, format: str) -> None:
        self._format = format
        self._shapes: list[Shape] = []
        self._skipped: Counter[str] = Counter()
        self._skipped_classes: set[str] = set()

    def add(
        self, geometry: Geometry, label: str | None, name: str | None, measurements: Mapping[str, float] | None = None
    ) -> None:
        """Keep an outline. One without a class goes by its name."""
        if geometry.is_empty:
            return self.skip("outline without area")
        name = (name or "").strip() or None
        label = (label or "").strip() or name or UNCLASSIFIED
        self._shapes.append(Shape(label, geometry, measurements or {}, name))

    def skip(self, kind: str, label: str | None = None) -> None:
        self._skipped[kind] += 1
        if label:
            self._skipped_classes.add(label)

    def annotations(self) -> Annotations:
        return Annotations(tuple(self._shapes), dict(self._skipped), self._format, frozenset(self._skipped_classes))


def enclosed(shell: ArrayLike, holes: Sequence[ArrayLike] = ()) -> Polygon | MultiPolygon:
    """The area inside a ring of vertices, which may be open, cross itself or enclose nothing."""
    outer, *inner = map(_vertices, (shell, *holes))
    if len(outer) < 3:
        return Polygon()
    return repaired(Polygon(outer, [ring for ring in inner if len(ring) >= 3]))


def ellipse(x: float, y: float, radius_x: float, radius_y: float) -> Polygon | MultiPolygon:
    angles = np.linspace(0, 2 * np.pi, 128, endpoint=False)
    return enclosed(np.column_stack([x + radius_x * np.cos(angles), y + radius_y * np.sin(angles)]))


def rectangle_or_polygon(vertices: Sequence[tuple[float, float]]) -> Polygon | MultiPolygon:
    """A rectangle, which viewers store as two opposite corners or as a whole outline."""
    if len(vertices) != 2:
        return enclosed(vertices)
    (left, top), (right, bottom) = vertices
    return enclosed([(left, top), (right, top), (right, bottom), (left, bottom)])


def repaired(geometry: Polygon | MultiPolygon) -> Polygon | MultiPolygon:
    if geometry.is_valid:
        return geometry
    _check_crossings(geometry)
    # Under the default even-odd rule, a stroke that runs on past its start would cut out what it circles twice.
    return joined(polygons_of(shapely.make_valid(geometry, method="structure", keep_collapsed=False)))


def joined(polygons: Iterable[Polygon]) -> Polygon | MultiPolygon:
    parts = list(polygons)
    return parts[0] if len(parts) == 1 else MultiPolygon(parts)


def rounded(geometry: Geometry, origin: tuple[float, float] = (0, 0)) -> list[Polygon]:
    """The parts of an outline, counted from `origin` and snapped to `DECIMALS` so that they stay valid when written."""
    snapped = shapely.set_precision(affinity.translate(geometry, -origin[0], -origin[1]), 10**-DECIMALS)
    return polygons_of(shapely.orient_polygons(shapely.transform(snapped, lambda xy: xy.round(DECIMALS) + 0.0)))


def _vertices(ring: ArrayLike) -> np.ndarray:
    vertices = np.asarray(ring, float)
    if vertices.size == 0:
        return np.empty((0, 2))
    if vertices.ndim != 2 or vertices.shape[1] < 2:
        raise AnnotationError("an outline is not a list of (x, y) vertices. Export it again.")
    if not (np.abs(vertices[:, :2]) <= limits.MAX_COORDINATE).all():
        raise AnnotationError(f"a coordinate is not a number within ±{limits.MAX_COORDINATE:,.0f} px. Export it again.")
    return vertices[:, :2]


def _check_crossings(geometry: Polygon | MultiPolygon) -> None:
    """Repair takes time by the crossing, and n vertices can make n² of them."""
    rings = map(shapely.get_coordinates, shapely.get_rings(shapely.get_parts(geometry)))
    edges = shapely.linestrings(np.concatenate([np.stack([ring[:-1], ring[1:]], axis=1) for ring in rings]))
    tree, pairs = shapely.STRtree(edges), 0
    for start in range(0, len(edges), 16):
        pairs += tree.query(edges[start : start + 16], predicate="crosses").shape[1]
        if pairs > 2 * limits.MAX_CROSSINGS:
            x, y = geometry.bounds[:2]
            raise AnnotationError(
                f"the outline at ({x:.0f}, {y:.0f}) crosses itself more than {limits.MAX_CROSSINGS:,} times. Redraw it."
            )
