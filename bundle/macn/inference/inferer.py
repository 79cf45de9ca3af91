"""Running a network over a slide."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import shapely
import torch
from shapely import Geometry
from tqdm import tqdm

from macn.analysis.appearance import is_unfamiliar, unfamiliarity
from macn.errors import ModelError
from macn.geometry import common_area, squares
from macn.inference.probabilities import Probabilities
from macn.inference.runtimes import Runtime, check_runtime, choose_runtime, uses_int8
from macn.inference.screening import worth_a_look
from macn.inference.tiling import Tile, Tiler, batches
from macn.networks import Model, Shortcuts, best_device
from macn.slides import Slide, split_views

_BATCH_PX = {"cpu": 512 * 512, "cuda": 2048 * 1024}
_READERS = {"cpu": 2, "cuda": 8}
# An object at the edge of what was asked for is followed this far beyond it.
_RIM_UM = 16

Views = tuple[np.ndarray, np.ndarray]
T = TypeVar("T")
U = TypeVar("U")


class SlideInferer:
    """The one path from slide to probabilities, for validation, evaluation and segmentation alike.

    Args:
        shortcuts: take those that passed the check on the model's validation data.
    """

    def __init__(
        self,
        model: Model,
        device: torch.device | str | None = None,
        mixed_precision: bool = True,
        progress: bool = False,
        runtime: str = "auto",
        shortcuts: bool = True,
    ) -> None:
        check_runtime(runtime)
        self.model = model if shortcuts else replace(model, shortcuts=Shortcuts())
        self.runtime, self.mixed_precision, self.progress = runtime, mixed_precision, progress
        self.device = torch.device(device or best_device())
        screen, tile_px = self.model.shortcuts.screen, self.model.largest_tile_px
        self._screen = screen and SlideInferer(screen, self.device, mixed_precision, progress, runtime)
        # Few tile sizes, because the convolution library prepares and keeps code for each.
        multiple = model.network.size_multiple * max(1, tile_px // (8 * model.network.size_multiple))
        self.tiler = Tiler(tile_px, model.halo_px, model.patch_px, multiple)

    def __call__(
        self, slide: Slide, area: Geometry, only: Geometry | None = None, journal: Path | None = None
    ) -> Probabilities:
        """Probabilities over `area`, in level-0 pixels.

        Args:
            only: run just those of `area`'s tiles that are near this, which gives there what a full run gives.
            journal: a file to keep the tiles in. Tiles that it already holds are not run again.
        """
        tiles = self._plan(slide, area, only)
        probabilities = Probabilities(self.model.mpp / slide.mpp, journal)
        # Batches are formed before finished ones are dropped, so a resumed run does the same arithmetic.
        done = probabilities.corners()
        todo = [b for b in batches(tiles, _BATCH_PX[self.device.type]) if any((t.x, t.y) not in done for t in b)]
        if not todo:
            return probabilities
        bar = tqdm(todo, slide.path.name, unit="batch", leave=False, disable=None if self.progress else True)
        reads = _ahead(lambda batch: self._read(slide, batch), todo, _READERS[self.device.type])
        halo = self.model.halo_px
        for batch, predicted in zip(bar, _ahead(self._predict, reads, self._run.lanes), strict=True):
            probabilities.add(
                (tile.x, tile.y, planes[:, halo : halo + tile.height, halo : halo + tile.width])
                for tile, planes in zip(batch, predicted, strict=True)
            )
        return probabilities

    def shortcuts_on(self, slide: Slide, area: Geometry) -> list[str]:
        """A screen's check says nothing about unfamiliar tissue, and what it passes over is never looked at again."""
        taken = {
            "tiles": self.model.shortcuts.tile_px,
            "screen": self._screen and not is_unfamiliar(unfamiliarity(self.model.appearance, slide, area)),
            "int8": uses_int8(self.model, self.device, self.runtime),
        }
        return [name for name, is_taken in taken.items() if is_taken]

    def _plan(self, slide: Slide, area: Geometry, only: Geometry | None) -> list[Tile]:
        mpp = self.model.mpp
        step, rim = mpp / slide.mpp, _RIM_UM / mpp

        def scaled(geometry: Geometry) -> Geometry:
            rimmed = shapely.transform(geometry, lambda points: points / step).buffer(rim, quad_segs=1)
            return common_area(rimmed, shapely.box(0, 0, *slide.size_at(mpp)))

        covered = scaled(area)
        wanted = covered if only is None else scaled(only)
        cells = squares(wanted, self.tiler.cell_px)
        if self._screen and "screen" in self.shortcuts_on(slide, area):
            near = shapely.transform(shapely.union_all(shapely.buffer(cells, rim, quad_segs=1)), lambda p: p * step)
            screened = self._screen(slide, area, None if only is None else near)
            covered = scaled(worth_a_look(screened, len(self._screen.model.classes)))
            screened.close()
        shapely.prepare(wanted)
        return [tile for tile in self.tiler.plan(covered, cells) if wanted.intersects(tile.core)]

    def _read(self, slide: Slide, batch: list[Tile]) -> Views:
        """The context reaches as far beyond a tile as it reached beyond a training patch."""
        margin, step = self.model.patch_px // 2, self.model.mpp / slide.mpp
        reach = self.model.halo_px + margin
        views = []
        for tile in batch:
            size = tile.seen_width + 2 * margin, tile.seen_height + 2 * margin
            wide = slide.read((tile.x - reach) * step, (tile.y - reach) * step, *size, self.model.mpp)
            views.append(split_views(wide, margin, margin))
        detail, context = map(np.stack, zip(*views, strict=True))
        return detail, context

    @cached_property
    def _run(self) -> Runtime:
        return choose_runtime(self.model, self.device, self.mixed_precision, self.runtime)

    def _predict(self, views: Views) -> np.ndarray:
        probabilities = self._run(*views)
        if not np.isfinite(probabilities.sum()):
            raise ModelError("The network's output is not a number. Train it again with a lower `learning_rate`.")
        rows = probabilities.reshape(-1, probabilities.shape[-1])
        return cv2.convertScaleAbs(rows, alpha=255).reshape(probabilities.shape)


def _ahead(work: Callable[[T], U], items: Iterable[T], threads: int) -> Iterator[U]:
    """Like `map`, in the background, but never more than a few items ahead of the caller."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[U]] = deque()
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
