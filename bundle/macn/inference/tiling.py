"""Which tiles cover the tissue. Positions here are pixels at the model's scale."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, Polygon

from macn.geometry import polygons_of

# Of the pixels in a tile's box. A fuller one is not worth trying to cut.
_FULL_SHARE = 0.7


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
    def core(self) -> Polygon:
        return shapely.box(self.x, self.y, self.x + self.width, self.y + self.height)


@dataclass(frozen=True)
class Tiler:
    """Fits tiles to an area. Their sides are multiples of `multiple_px`, from `patch_px` to `tile_px`."""

    tile_px: int
    halo_px: int
    patch_px: int
    multiple_px: int

    @property
    def cell_px(self) -> int:
        """The side of the grid's cells. No core crosses from one into another."""
        return self.tile_px - 2 * self.halo_px

    def plan(self, area: Geometry, cells: Iterable[Polygon]) -> list[Tile]:
        """Tiles whose cores cover what `area` has in `cells`, and don't overlap. No cell depends on another."""
        parts = shapely.STRtree(polygons_of(area))
        return [tile for cell in cells for tile in self._fit(parts.geometries[parts.query(cell)], cell.bounds)]

    def _fit(self, shapes: np.ndarray, bounds: Iterable[float]) -> list[Tile]:
        """The box around the shapes within `bounds`, or the tiles of its two halves if they are less work."""
        pieces = shapely.clip_by_rect(shapes, *bounds)
        pieces = pieces[shapely.area(pieces) != 0]
        if not len(pieces):
            return []
        left, top, right, bottom = shapely.total_bounds(pieces)
        x, y, right, bottom = math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
        width, height = right - x, bottom - y
        whole = [Tile(x, y, width, height, self._seen(width), self._seen(height))]
        cut = self._seen(max(width, height) // 2) - 2 * self.halo_px
        if not 0 < cut < max(width, height) or shapely.area(pieces).sum() > _FULL_SHARE * width * height:
            return whole
        if width > height:
            halves = (x, y, x + cut, bottom), (x + cut, y, right, bottom)
        else:
            halves = (x, y, right, y + cut), (x, y + cut, right, bottom)
        return min(whole, [tile for half in halves for tile in self._fit(pieces, half)], key=self.work)

    def _seen(self, core_px: int) -> int:
        rounded = math.ceil((core_px + 2 * self.halo_px) / self.multiple_px) * self.multiple_px
        return min(self.tile_px, max(self.patch_px, rounded))

    def work(self, tiles: Iterable[Tile]) -> float:
        """The pixels that the two branches see."""
        sizes = [(tile.seen_width, tile.seen_height) for tile in tiles]
        return sum(w * h + (w + self.patch_px) * (h + self.patch_px) / 4 for w, h in sizes)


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
