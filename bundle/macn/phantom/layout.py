"""Where everything lies, as outlines in µm from the slide's top left corner."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import shapely
from numpy.random import Generator
from shapely import Geometry, LineString, Polygon

from macn.phantom.curves import along, blob, heading, inradius, largest, point_in, roughen, wander
from macn.phantom.plan import BiopsyPlan

GLASS_UM = 120
"""The margin around the core."""
RAGGED_UM = 40
"""No notch reaches deeper into the core than this."""
MIN_DUCT_RADIUS_UM = 7.5


@dataclass(frozen=True)
class Tract:
    outline: Polygon
    vein: Polygon
    arteries: tuple[Polygon, ...]
    ducts: tuple[Polygon, ...]

    @property
    def tubes(self) -> tuple[Polygon, ...]:
        return self.vein, *self.arteries, *self.ducts


@dataclass(frozen=True)
class CentralVein:
    outline: Polygon
    vein: Polygon

    @property
    def tubes(self) -> tuple[Polygon, ...]:
        return (self.vein,)


Site = Tract | CentralVein


@dataclass(frozen=True)
class Layout:
    size_um: tuple[float, float]
    tissue: Polygon
    sites: list[Site]
    """In order along the core."""
    septa: dict[int, Polygon]
    """By the site from which each runs to the next."""

    @property
    def tracts(self) -> list[Tract]:
        return [site for site in self.sites if isinstance(site, Tract)]

    @cached_property
    def stroma(self) -> Geometry:
        """All fibrous tissue, without the vessels and ducts that run through it."""
        fibrous = shapely.union_all([*(site.outline for site in self.sites), *self.septa.values()])
        return fibrous - shapely.union_all([tube for site in self.sites for tube in site.tubes])


class Core:
    """The needle's track, in which a place is a distance along the middle and a distance across from it."""

    def __init__(self, rng: Generator, plan: BiopsyPlan) -> None:
        self.length, self.radius = plan.length_mm * 1000, plan.width_mm * 500
        self.distances = np.linspace(0, self.length, round(self.length / 5))
        wavelength = np.clip(self.length, 4000, 14000) * rng.uniform(1, 1.75)
        swing = np.sin(2 * np.pi * (self.distances / wavelength + rng.random()))
        angles = plan.curvature * (swing - swing.mean())
        self.normals = heading(angles + np.pi / 2)
        self.middle = np.cumsum(heading(angles) * self.distances[1], axis=0)
        edges = np.concatenate([self.middle + side * self.radius * self.normals for side in (1, -1)])
        self.middle += GLASS_UM - edges.min(axis=0)
        self.size = tuple(np.ptp(edges, axis=0) + 2 * GLASS_UM)

    def at(self, places: np.ndarray) -> np.ndarray:
        """The slide's (x, y) for each (along, across)."""
        index = np.searchsorted(self.distances, places[..., 0])
        return self.middle[index] + places[..., 1:] * self.normals[index]

    def outline(self, rng: Generator) -> Polygon:
        from_end = np.minimum(self.distances, self.length - self.distances)
        sides = []
        for side in (1, -1):
            corner = rng.uniform(0.4, 0.9) * self.radius
            rounding = corner * (1 - np.sqrt(1 - np.maximum(1 - from_end / corner, 0) ** 2))
            swell = 0.07 * self.radius * wander(rng, self.distances, 450) + 7 * wander(rng, self.distances, 90)
            sides.append((self.middle + side * self.normals * (self.radius - rounding + swell)[:, None])[::side])
        torn = roughen(rng, roughen(rng, largest(Polygon(np.concatenate(sides))), 9, 32), 3, 11)
        notches = [blob(rng, point, rng.uniform(10, RAGGED_UM), 2.5, 0.2) for point in along(rng, torn, 300, 0.5)[0]]
        return largest(torn - shapely.union_all(notches))


def lay_out(rng: Generator, plan: BiopsyPlan) -> Layout:
    core = Core(rng, plan)
    tissue = core.outline(rng)
    interior = tissue.buffer(-15)
    ductless = iter(rng.permutation(plan.tracts) < plan.ductless_tracts)
    spacing = (core.length - 2 * RAGGED_UM) / max(1, len(plan.is_tract))
    # Each site keeps to a circle of its own, so no two meet.
    reach = min(0.45 * spacing, core.radius - RAGGED_UM, 220)
    sites: list[Site] = []
    places = []
    for index, is_tract in enumerate(plan.is_tract):
        radius = max(85, reach * rng.uniform(0.65, 1)) if is_tract else min(reach, rng.uniform(35, 75))
        distance = RAGGED_UM + (index + 0.5) * spacing
        # The core's ends are rounded, so sites near them stay near the middle.
        half_width = min(0.85 * core.radius, distance, core.length - distance)
        play = np.maximum(0, [0.7 * (0.45 * spacing - radius), half_width - RAGGED_UM - radius])
        places.append(np.array([distance, 0]) + rng.uniform(-play, play))
        centre = core.at(places[-1])
        if is_tract:
            outline = largest(_tract_outline(rng, centre, radius) & interior)
            ducts = 0 if next(ductless) else int(rng.choice([1, 2, 3], p=[0.4, 0.4, 0.2]))
            sites.append(_tract(rng, outline, ducts))
        else:
            outline = largest(blob(rng, centre, radius, rng.uniform(1.1, 1.8), 0.08) & interior)
            sites.append(CentralVein(outline, largest(roughen(rng, outline, 1.5, 20).buffer(-rng.uniform(4.5, 7)))))
    bridged = sorted(rng.permutation(plan.bridgeable)[: plan.bridges].tolist())
    septa = {i: largest(_septum(rng, core, places[i : i + 2], sites[i : i + 2]) & interior) for i in bridged}
    return Layout(core.size, tissue, sites, septa)


def _tract_outline(rng: Generator, centre: np.ndarray, radius: float) -> Polygon:
    """A rounded body drawn out into three corners, where the tract meets three lobules."""
    body = blob(rng, centre, 0.8 * radius, rng.uniform(1.1, np.interp(radius, (75, 170), (1.15, 2))), 0.07)
    angles = rng.uniform(0, 2 * np.pi) + np.arange(3) * 2 * np.pi / 3 + rng.uniform(-0.5, 0.5, 3)
    corners = Polygon(centre + heading(angles) * radius * rng.uniform(0.85, 1, (3, 1)))
    smooth = (body | corners).buffer(radius).buffer(-radius - 8).buffer(8)
    return roughen(rng, roughen(rng, largest(smooth), 0.06 * radius, 34), 3.5, 11)


def _tract(rng: Generator, outline: Polygon, duct_count: int) -> Tract:
    room = outline.buffer(-5)

    def fit(radius: float, aspect: float, lumpiness: float = 0.04, share: float = 0.9) -> Polygon:
        """Take a place in the remaining room, for a tube no wider than `share` of the widest gap."""
        nonlocal room
        gap = inradius(room)
        long_radius = min(radius * aspect, max(share * gap, min(MIN_DUCT_RADIUS_UM, 0.9 * gap)))
        aspect = float(np.clip(long_radius / MIN_DUCT_RADIUS_UM, 1, aspect))
        centre = point_in(rng, room.buffer(-max(long_radius, min(0.75 * gap, 3 * long_radius) * rng.random())))
        tube = blob(rng, centre, long_radius, aspect, lumpiness)
        room -= tube.buffer(4)
        return tube

    def duct() -> Polygon:
        oblique = rng.random() < 0.3
        return fit(rng.triangular(8, 16, 30), rng.uniform(1.5, 2.4) if oblique else rng.uniform(1, 1.25), share=0.6)

    ducts = [duct()] if duct_count else []
    vein = fit(np.sqrt(outline.area) * rng.uniform(0.13, 0.22), rng.uniform(1.3, 2.4), 0.09)
    arteries = [fit(rng.uniform(11, 24), rng.uniform(1, 1.5), share=0.7)]
    while len(ducts) < duct_count and inradius(room) > 2 * MIN_DUCT_RADIUS_UM:
        twin = _twin(rng, ducts[-1], room | ducts[-1].buffer(4.5)) if rng.random() < 0.25 else None
        if twin is not None:
            room -= twin.buffer(4)
        ducts.append(duct() if twin is None else twin)
    if rng.random() < 0.5 and inradius(room) > 20:
        arteries.append(fit(rng.uniform(9, 16), rng.uniform(1, 2)))
    return Tract(outline, vein, tuple(arteries), tuple(ducts))


def _twin(rng: Generator, duct: Polygon, room: Geometry) -> Polygon | None:
    """A duct pressed against `duct`, if one fits on the side that is tried."""
    radius = rng.uniform(10, 18)
    centre = shapely.get_coordinates(duct.buffer(0.75 * radius).exterior.interpolate(rng.random(), normalized=True))[0]
    twin = largest(blob(rng, centre, radius, 1.1, 0.04) - duct.buffer(0.02))
    return twin if room.contains(twin) else None


def _septum(rng: Generator, core: Core, places: list[np.ndarray], sites: list[Site]) -> Polygon:
    """A bowed band that is widest where it leaves each of two sites."""
    path = np.linspace(places[0], places[1], 80)
    bow = np.sin(np.linspace(0, np.pi, len(path))) * (rng.uniform(-1, 1) + 0.5 * wander(rng, path[:, 0], 130))
    path[:, 1] += bow * min(0.15 * core.radius, 0.1 * np.ptp(path[:, 0]))
    band = LineString(core.at(path)).buffer(rng.uniform(12, 20))
    flared = shapely.union_all([band, *(site.outline for site in sites)]).buffer(90).buffer(-90)
    return roughen(rng, largest(flared & band.buffer(18)), 5, 18)
