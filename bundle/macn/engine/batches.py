"""The order of training pairs."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from torch.utils.data import DataLoader

from macn import distributed
from macn.data import PairDataset
from macn.data.sampling import Place
from macn.engine.hard_negatives import HardNegatives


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


def pair_loader(dataset: PairDataset, batches: StepBatches, device: torch.device | str, workers: int | None) -> Any:
    """A CPU needs all its cores for the network, so by default only a GPU gets worker processes."""
    on_gpu = torch.device(device).type == "cuda"
    if workers is None:
        workers = min(8, (os.cpu_count() or 1) // torch.cuda.device_count()) if on_gpu else 0
    return DataLoader(dataset, batch_sampler=batches, num_workers=workers, pin_memory=on_gpu)  # type: ignore[arg-type]
