"""The training pairs of each stage, and their order."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events

from macn import distributed
from macn.data import PairDataset
from macn.data.sampling import Place
from macn.engine.features import FeatureBank
from macn.engine.hard_negatives import HardNegatives
from macn.engine.loading import batch_loader
from macn.engine.stages import DETAIL, FIRST
from macn.machine import usable_cores, usable_device
from macn.networks import FrozenMACN, Model


class StagePairs:
    """An item has a pair for each stage that is trained: features for a frozen encoder, and pixels for any other.

    Args:
        pairs_per_slide, first_stage_pairs_per_slide: see `FeatureBank`.
        workers: processes that read pairs. A CPU needs its cores for the network, so by default only a GPU gets any.
    """

    def __init__(
        self,
        stages: Mapping[str, Model],
        pairs: PairDataset,
        first_stage_pairs: PairDataset,
        pairs_per_slide: int,
        first_stage_pairs_per_slide: int,
        device: torch.device | str,
        mixed_precision: bool,
        workers: int | None,
    ) -> None:
        self.device, self.mixed_precision = torch.device(usable_device(device)), mixed_precision
        on_gpu = self.device.type == "cuda"
        usual_workers = min(8, usable_cores() // torch.cuda.device_count()) if on_gpu else 0
        self.workers = usual_workers if workers is None else workers
        recipes = {DETAIL: (pairs, pairs_per_slide), FIRST: (first_stage_pairs, first_stage_pairs_per_slide)}
        self.sources = {name: _source(stage, *recipes[name]) for name, stage in stages.items()}

    def attach(self, trainer: Engine) -> None:
        # Not before an epoch starts, so that a finished or refused run computes nothing.
        trainer.add_event_handler(Events.EPOCH_STARTED, self._fill_banks)

    def __getitem__(self, key: tuple[int, Place | None]) -> dict[str, Any]:
        number, hard_place = key
        return {name: source[number, hard_place if name == DETAIL else None] for name, source in self.sources.items()}

    def _fill_banks(self) -> None:
        for source in self.sources.values():
            if isinstance(source, FeatureBank):
                source.fill(self.device, self.mixed_precision, self.workers)


def _source(stage: Model, recipe: PairDataset, pairs_per_slide: int) -> PairDataset | FeatureBank:
    pairs = replace(recipe, mpp=stage.mpp, patch_px=stage.patch_px, classes=stage.classes)
    return FeatureBank(pairs, stage.network, pairs_per_slide) if isinstance(stage.network, FrozenMACN) else pairs


class StepBatches:
    """Numbers the pairs of each step, so that a resumed run sees what an unbroken one would have seen."""

    def __init__(self, batch_size: int, seed: int, hard_negatives: HardNegatives) -> None:
        self.batch_size, self.seed, self.hard_negatives = batch_size, seed, hard_negatives

    def attach(self, trainer: Engine) -> None:
        self._trainer = trainer
        trainer.add_event_handler(Events.ITERATION_STARTED, self._seed_dropout)

    def __iter__(self) -> Iterator[list[tuple[int, Place | None]]]:
        for step in itertools.count(self._trainer.state.iteration):
            rng = np.random.default_rng([self.seed, self._first(step), 1])
            yield [(self._first(step) + i, self.hard_negatives.draw(rng)) for i in range(self.batch_size)]

    def _first(self, step: int) -> int:
        return (step * distributed.world_size() + distributed.rank()) * self.batch_size

    def _seed_dropout(self, trainer: Engine) -> None:
        torch.manual_seed(hash((self.seed, self._first(trainer.state.iteration))))


def pair_loader(pairs: StagePairs, batches: StepBatches) -> Any:
    on_gpu = pairs.device.type == "cuda"
    return batch_loader(pairs, batches, pairs.workers, pin_memory=on_gpu)
