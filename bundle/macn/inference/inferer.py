"""Running a network over a slide."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import numpy as np
import shapely
import torch
from shapely import Geometry
from tqdm import tqdm

from macn.errors import ModelError
from macn.geometry import common_area
from macn.inference.probabilities import Probabilities
from macn.inference.runtimes import Runtime, check_runtime, choose_runtime
from macn.inference.tiling import Tile, batches, plan_tiles
from macn.networks import Model, best_device
from macn.slides import Slide, split_views

_BATCH_PX = {"cpu": 512 * 512, "cuda": 2048 * 1024}
_READERS = {"cpu": 1, "cuda": 8}
# An object at the edge of what was asked for is followed this far beyond it.
_RIM_UM = 16

Views = tuple[np.ndarray, np.ndarray]


class SlideInferer:
    """The one path from slide to probabilities, for validation, evaluation and segmentation alike."""

    def __init__(
        self,
        model: Model,
        device: torch.device | str | None = None,
        mixed_precision: bool = True,
        progress: bool = False,
        runtime: str = "auto",
    ) -> None:
        check_runtime(runtime)
        self.runtime = runtime
        self.model, self.mixed_precision, self.progress = model, mixed_precision, progress
        self.device = torch.device(device or best_device())
        model.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(
        self, slide: Slide, area: Geometry, only: Geometry | None = None, journal: Path | None = None
    ) -> Probabilities:
        """Probabilities over `area`, in level-0 pixels.

        Args:
            only: run just those of `area`'s tiles that are near this, which gives there what a full run gives.
            journal: a file to keep the tiles in. Tiles that it already holds are not run again.
        """
        model = self.model
        probabilities = Probabilities(model.mpp / slide.mpp, journal)

        def scaled(geometry: Geometry) -> Geometry:
            rimmed = shapely.transform(geometry, lambda points: points / probabilities.step).buffer(
                _RIM_UM / model.mpp, quad_segs=1
            )
            return common_area(rimmed, shapely.box(0, 0, *slide.size_at(model.mpp)))

        # Few tile sizes, because the convolution library prepares and keeps code for each.
        multiple = model.network.size_multiple * max(1, model.tile_px // (4 * model.network.size_multiple))
        tiles = plan_tiles(scaled(area), model.tile_px, model.halo_px, model.patch_px, multiple)
        if only is not None:
            near = shapely.STRtree([tile.core for tile in tiles]).query(scaled(only), predicate="intersects")
            tiles = [tiles[i] for i in sorted(near)]
        # Batches are formed before finished ones are dropped, so a resumed run does the same arithmetic.
        done = probabilities.corners()
        todo = [b for b in batches(tiles, _BATCH_PX[self.device.type]) if any((t.x, t.y) not in done for t in b)]
        bar = tqdm(todo, slide.path.name, unit="batch", leave=False, disable=None if self.progress else True)
        reads = _ahead(lambda batch: self._read(slide, batch), todo, _READERS[self.device.type])
        for batch, views in zip(bar, reads, strict=True):
            halo = model.halo_px
            probabilities.add(
                (tile.x, tile.y, planes[:, halo : halo + tile.height, halo : halo + tile.width])
                for tile, planes in zip(batch, self._predict(*views), strict=True)
            )
        return probabilities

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

    def _predict(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        probabilities = self._run(detail, context)
        if not np.isfinite(probabilities.sum()):
            raise ModelError("The network's output is not a number. Train it again with a lower `learning_rate`.")
        return np.rint(255 * probabilities).astype(np.uint8)


def _ahead(read: Callable[[list[Tile]], Views], todo: list[list[Tile]], threads: int) -> Iterator[Views]:
    """Read in the background, but never more than a few batches ahead of the network."""
    with ThreadPoolExecutor(threads) as pool:
        waiting: deque[Future[Views]] = deque()
        for batch in todo:
            waiting.append(pool.submit(read, batch))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        for future in waiting:
            yield future.result()
