"""Irregular outlines, and points scattered on and in them. Lengths are in µm."""

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Geometry, Polygon, affinity

from macn.geometry import polygons_of


def heading(angles: np.ndarray) -> np.ndarray:
    """Unit vectors (x, y), along a new last axis."""
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def angle_of(vectors: np.ndarray) -> np.ndarray:
    return np.arctan2(vectors[..., 1], vectors[..., 0])


def wander(rng: Generator, positions: np.ndarray, scale: float) -> np.ndarray:
    """Smooth noise in [-1, 1] that changes over about `scale`."""
    knot, part = np.divmod((positions - positions.min()) / scale + rng.random(), 1)
    values = rng.uniform(-1, 1, int(knot.max()) + 2)
    before, after = values[knot.astype(int)], values[knot.astype(int) + 1]
    return before + (after - before) * part**2 * (3 - 2 * part)


def largest(geometry: Geometry) -> Polygon:
    """The largest part, without its holes."""
    return Polygon(max(polygons_of(shapely.make_valid(geometry)), key=lambda part: part.area).exterior)


def blob(rng: Generator, centre: np.ndarray, radius: float, aspect: float = 1, lumpiness: float = 0.05) -> Polygon:
    """A lumpy ellipse at any angle, `aspect` times as long as wide, that reaches `radius` from its centre."""
    angles = np.linspace(0, 2 * np.pi, 64, endpoint=False)
    lumps = sum(rng.normal(0, 2 / n) * np.cos(n * angles + rng.uniform(0, 2 * np.pi)) for n in range(3, 8))
    points = heading(angles) * np.reshape(np.exp(lumpiness * lumps), (-1, 1)) / (1, aspect)
    points *= radius / np.linalg.norm(points, axis=1).max()
    return affinity.rotate(Polygon(points + centre), rng.uniform(0, 360), origin=tuple(centre))


def along(rng: Generator, polygon: Polygon, spacing: float, jitter: float = 0.15) -> tuple[np.ndarray, np.ndarray]:
    """Points about `spacing` apart around an outline, and the outline's direction at each."""
    ring = polygon.exterior
    count = max(3, round(ring.length / spacing))
    places = (np.arange(count) + rng.random() + rng.uniform(-jitter, jitter, count)) * ring.length / count
    corners = shapely.get_coordinates(ring)
    passed = np.append(0, np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum())
    here, ahead = np.stack(
        [np.interp([places, places + 1], passed, xy, period=passed[-1]) for xy in corners.T], axis=-1
    )
    return here, angle_of(ahead - here)


def scatter(rng: Generator, region: Geometry, spacing: float, jitter: float = 1) -> np.ndarray:
    """Points inside `region` on a honeycomb lattice, each shaken by up to `jitter` spacings along each axis."""
    if region.is_empty:
        return np.empty((0, 2))
    left, top, right, bottom = region.bounds
    x, y = np.meshgrid(np.arange(left, right + spacing, spacing), np.arange(top, bottom + spacing, spacing * 0.866))
    x[::2] -= spacing / 2
    points = np.column_stack([x.ravel(), y.ravel()]) + rng.uniform(-jitter, jitter, (x.size, 2)) * spacing
    shapely.prepare(region)
    return points[shapely.contains_xy(region, points)]


def point_in(rng: Generator, region: Geometry) -> np.ndarray:
    """A point anywhere in `region`, however thin that is."""
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(region))
    areas = shapely.area(triangles)
    corners = shapely.get_coordinates(rng.choice(triangles, p=areas / areas.sum()))[:3]
    return rng.dirichlet(np.ones(3)) @ corners


def inradius(region: Geometry) -> float:
    """The radius of the largest circle that fits in `region`."""
    return shapely.maximum_inscribed_circle(region, 0.5).length


def roughen(rng: Generator, polygon: Polygon, depth: float, scale: float) -> Polygon:
    """Move an outline in and out by up to `depth`, in bumps about `scale` wide."""
    spacing = scale / 4
    points, angles = along(rng, polygon, spacing, jitter=0)
    offsets = depth * wander(rng, np.arange(len(points)) * spacing, scale)
    return largest(Polygon(points + heading(angles + np.pi / 2) * offsets[:, None]))
