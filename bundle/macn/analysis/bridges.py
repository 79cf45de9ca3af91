"""Fibrous bridges: unbroken collagen from a portal tract to another, or to a central vein."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
import shapely
from shapely import Geometry, STRtree

from macn.annotations import TRACT, Shape
from macn.geometry import merge

_MAX_BREAK_UM = 16
# Outlines are rough, and a site's own collagen reaches beyond them.
_RIM_UM = 25
_WIDTH_UM = 10


@dataclass(frozen=True)
class Bridge:
    ends: tuple[Shape, Shape]

    @property
    def kind(self) -> str:
        return "portal-portal" if all(end.label == TRACT for end in self.ends) else "portal-central"

    @property
    def name(self) -> str:
        return "-".join(str(end.name) for end in self.ends)

    def shape(self, mpp: float) -> Shape:
        """A narrow band from end to end, for a viewer."""
        return Shape(f"Bridge: {self.kind}", self.line.buffer(_WIDTH_UM / 2 / mpp, quad_segs=1), name=self.name)

    @property
    def line(self) -> Geometry:
        return shapely.shortest_line(*(_body(end.geometry) for end in self.ends))


def _body(site: Geometry) -> Geometry:
    """A site without its thin arms: a model often outlines a septum as part of the tract that it leaves."""
    radius = shapely.maximum_inscribed_circle(site).length / 3
    return site.buffer(-radius, quad_segs=3).buffer(radius, quad_segs=3)


def find_bridges(collagen: Geometry, sites: Sequence[Shape], mpp: float) -> list[Bridge]:
    """A band that meets several sites counts as the fewest bridges that join them."""
    if len(sites) < 2:
        return []
    rim = _RIM_UM / mpp
    rims = STRtree(shapely.buffer([_body(site.geometry) for site in sites], rim, quad_segs=2))
    bands = merge(shapely.buffer(shapely.get_parts(collagen), _MAX_BREAK_UM / 2 / mpp, join_style="mitre"))
    pairs: set[tuple[int, int]] = set()
    for band in bands:
        if len(met := rims.query(band, predicate="intersects")) < 2:
            continue
        for part in shapely.get_parts(band.difference(shapely.union_all(rims.geometries[met]))):
            joined = np.sort(rims.query(part, predicate="dwithin", distance=rim / 10))
            gaps = shapely.distance(rims.geometries[joined, None], rims.geometries[None, joined])
            # Sites that touch are one site, with nothing to bridge.
            first, second = scipy.sparse.csgraph.minimum_spanning_tree(np.triu(gaps + 1, 1)).nonzero()
            pairs.update((joined[i], joined[j]) for i, j in zip(first, second, strict=True) if gaps[i, j] > 0)
    return [Bridge((sites[i], sites[j])) for i, j in sorted(pairs) if TRACT in (sites[i].label, sites[j].label)]
