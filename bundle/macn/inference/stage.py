"""Running one network over an area of a slide."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from typing import Any

import cv2
import numpy as np
import shapely
from shapely import Geometry

from macn.errors import ModelError
from macn.geometry import common_area, squares
from macn.inference.probabilities import Probabilities
from macn.inference.progress import with_progress
from macn.inference.runtimes import Runtime, choose_runtime
from macn.inference.tiling import Tile, Tiler, batches
from macn.machine import usable_cores
from macn.model import Model
from macn.slides import Slide, split_views

log = logging.getLogger(__name__)

_CPU_BATCH_PX, _GPU_BATCH_PX = 512 * 512, 2048 * 1024
# An object at the edge of what was asked for is followed this far beyond it.
_RIM_UM = 16
# How far the grid of each pass is moved, in cells. Where one pass has a seam, the next has the middle of a tile.
_GRID_SHIFTS = ((0, 0), (0.5, 0.5), (0.5, 0), (0, 0.5))

Views = tuple[np.ndarray, np.ndarray]


class StageInferer:
    """Plans, reads and runs the tiles of one network. Each pass after the first sees the tissue turned once more.

    Args:
        skips_empty_tiles: later passes leave out the places in which the first pass saw nothing at all.
    """

    def __init__(
        self,
        model: Model[Any],
        device: str,
        mixed_precision: bool,
        progress: bool,
        runtime: str,
        skips_empty_tiles: bool,
    ) -> None:
        self.model, self.device, self.skips_empty_tiles = model, device, skips_empty_tiles
        self.runtime, self.mixed_precision, self.progress = runtime, mixed_precision, progress
        self._batch_px = _CPU_BATCH_PX if device == "cpu" else _GPU_BATCH_PX
        # On a CPU the network needs most of the cores, while a GPU waits for the readers.
        self._readers = max(2, usable_cores() // 4 if device == "cpu" else usable_cores())
        tile_px, size_multiple = model.largest_tile_px, model.network.size_multiple
        # Few tile sizes, because the convolution library prepares and keeps code for each.
        multiple = size_multiple * max(1, tile_px // (8 * size_multiple))
        self.tiler = Tiler(tile_px, model.halo_px, model.patch_px, multiple)

    def __call__(self, slide: Slide, area: Geometry, only: Geometry | None, probabilities: Probabilities) -> None:
        """Add to `probabilities` those tiles of `area` that it lacks, or just the ones near `only`."""
        covered = self._scaled(slide, area)
        wanted = covered if only is None else self._scaled(slide, only)
        later = {number: self._tiles(covered, wanted, number) for number in range(1, self.model.passes)}
        if only is not None and self.skips_empty_tiles:
            # The first pass decides on a later tile by all of that tile's core, as it does in a whole run.
            wanted = shapely.union_all([wanted, *(tile.core for tiles in later.values() for tile in tiles)])
        self._run_pass(slide, self._tiles(covered, wanted, 0), 0, probabilities)
        for number, tiles in later.items():
            if self.skips_empty_tiles:
                tiles = [tile for tile in tiles if probabilities.first_pass_saw_something(tile)]
            self._run_pass(slide, tiles, number, probabilities)

    def depends_on(self, slide: Slide, only: Geometry) -> Geometry:
        """The part of the slide in which the shape of `area` decides how the tiles near `only` lie."""
        wanted = self._scaled(slide, only)
        later = [cell for number in range(1, self.model.passes) for cell in self._cells(wanted, number)]
        first = self._cells(shapely.union_all([wanted, *later]) if self.skips_empty_tiles else wanted, 0)
        near = shapely.union_all(shapely.buffer([*first, *later], _RIM_UM / self.model.mpp, quad_segs=1))
        return shapely.transform(near, lambda points: points * (self.model.mpp / slide.mpp))

    def _tiles(self, covered: Geometry, wanted: Geometry, pass_number: int) -> list[Tile]:
        """Those tiles of one pass over `covered` that reach into `wanted`."""
        shapely.prepare(wanted)
        planned = self.tiler.plan(covered, self._cells(wanted, pass_number))
        return [tile for tile in planned if wanted.intersects(tile.core)]

    def _scaled(self, slide: Slide, geometry: Geometry) -> Geometry:
        """In the model's pixels, with the rim."""
        mpp = self.model.mpp
        scaled = shapely.transform(geometry, lambda points: points / (mpp / slide.mpp))
        return common_area(scaled.buffer(_RIM_UM / mpp, quad_segs=1), shapely.box(0, 0, *slide.size_at(mpp)))

    def _cells(self, area: Geometry, pass_number: int) -> list[Geometry]:
        shift = np.round(np.array(_GRID_SHIFTS[pass_number]) * self.tiler.cell_px)
        cells = squares(shapely.transform(area, lambda points: points - shift), self.tiler.cell_px)
        return [shapely.transform(cell, lambda points: points + shift) for cell in cells]

    def _run_pass(self, slide: Slide, tiles: list[Tile], pass_number: int, probabilities: Probabilities) -> None:
        # Batches are formed before finished ones are dropped, so a resumed run does the same arithmetic.
        done = probabilities.corners(pass_number)
        todo = [b for b in batches(tiles, self._batch_px) if any((t.x, t.y) not in done for t in b)]
        if not todo:
            return
        task = f"{slide.path.name}, {self.model.mpp:g} µm/px, pass {pass_number + 1} of {self.model.passes}"
        reads = _ahead(lambda batch: self._read(slide, batch), todo, self._readers)
        outputs = _ahead(lambda views: self._predict(views, pass_number), reads, self._run.calls_at_once)
        halo = self.model.halo_px
        for batch, predicted in zip(with_progress(todo, task) if self.progress else todo, outputs, strict=True):
            cores = (
                (tile.x, tile.y, planes[:, halo : halo + tile.height, halo : halo + tile.width])
                for tile, planes in zip(batch, predicted, strict=True)
            )
            probabilities.add(cores, pass_number)

    def _read(self, slide: Slide, batch: list[Tile]) -> Views:
        """The context reaches as far beyond a tile as it reached beyond a training patch."""
        uses_context = self.model.network.uses_context
        margin, step = self.model.patch_px // 2 if uses_context else 0, self.model.mpp / slide.mpp
        reach = self.model.halo_px + margin
        views = []
        for tile in batch:
            size = tile.seen_width + 2 * margin, tile.seen_height + 2 * margin
            wide = slide.read((tile.x - reach) * step, (tile.y - reach) * step, *size, self.model.mpp)
            views.append(split_views(wide, margin, margin) if uses_context else (wide, wide))
        detail, context = map(np.stack, zip(*views, strict=True))
        return detail, context

    @cached_property
    def _run(self) -> Runtime:
        runtime = choose_runtime(self.model, self.device, self.mixed_precision, self.runtime)
        if self.progress:
            log.info("The network for %g µm/px runs with %s.", self.model.mpp, runtime.description)
        return runtime

    def _predict(self, views: Views, quarter_turns: int) -> np.ndarray:
        probabilities = self._run(*(np.ascontiguousarray(np.rot90(view, quarter_turns, (1, 2))) for view in views))
        if not np.isfinite(probabilities.sum()):
            raise ModelError("The network's output is not a number. Train it again with a lower `learning_rate`.")
        rows = probabilities.reshape(-1, probabilities.shape[-1])
        as_bytes = cv2.convertScaleAbs(rows, alpha=255).reshape(probabilities.shape)
        return np.ascontiguousarray(np.rot90(as_bytes, -quarter_turns, (2, 3)))


def _ahead[T, U](work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """Like `map`, in the background, but never more than a few items ahead of the caller."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[U]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
