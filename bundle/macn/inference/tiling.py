"""Which tiles cover the tissue. Positions here are pixels at the model's scale."""

import math
from collections import defaultdict
from dataclasses import dataclass

import shapely
from shapely import Geometry

from macn.geometry import polygons_of, squares


@dataclass(frozen=True)
class Tile:
    """The network sees `seen_width` x `seen_height` px from (x - halo, y - halo); only the core is kept."""

    x: int
    y: int
    width: int
    height: int
    seen_width: int
    seen_height: int

    @property
    def core(self) -> shapely.Polygon:
        return shapely.box(self.x, self.y, self.x + self.width, self.y + self.height)


def plan_tiles(area: Geometry, tile_px: int, halo_px: int, min_px: int, multiple_px: int) -> list[Tile]:
    """Tiles whose cores cover `area` and don't overlap.

    A tile that `area` fills only in part shrinks to fit, to a multiple of `multiple_px` and no less than `min_px`.
    """
    parts = shapely.STRtree(polygons_of(area))

    def seen(core_px: int) -> int:
        return min(tile_px, max(min_px, math.ceil((core_px + 2 * halo_px) / multiple_px) * multiple_px))

    tiles = []
    for square in squares(area, tile_px - 2 * halo_px):
        pieces = shapely.clip_by_rect(parts.geometries[parts.query(square)], *square.bounds)
        left, top, right, bottom = shapely.total_bounds(pieces)
        x, y = math.floor(left), math.floor(top)
        width, height = math.ceil(right) - x, math.ceil(bottom) - y
        tiles.append(Tile(x, y, width, height, seen(width), seen(height)))
    return tiles


def batches(tiles: list[Tile], max_px: int) -> list[list[Tile]]:
    """Groups of equally large tiles with about `max_px` pixels in each."""
    by_size = defaultdict(list)
    for tile in tiles:
        by_size[tile.seen_width, tile.seen_height].append(tile)
    groups = []
    for (width, height), alike in sorted(by_size.items(), reverse=True):
        count = max(1, max_px // (width * height))
        groups += [alike[i : i + count] for i in range(0, len(alike), count)]
    return groups
