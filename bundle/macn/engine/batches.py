"""The order of training pairs."""

import itertools
import os
from collections.abc import Iterator
from typing import Any

import torch
from ignite.engine import Engine, Events
from torch.utils.data import DataLoader

from macn.data import PairDataset
from macn.engine import distributed


class StepBatches:
    """Numbers the pairs of each step, so that a resumed run sees what an unbroken one would have seen."""

    def __init__(self, batch_size: int, seed: int) -> None:
        self.batch_size, self.seed = batch_size, seed

    def attach(self, trainer: Engine) -> None:
        self._trainer = trainer
        trainer.add_event_handler(Events.ITERATION_STARTED, self._seed_dropout)

    def __iter__(self) -> Iterator[range]:
        for step in itertools.count(self._trainer.state.iteration):
            yield range(self._first(step), self._first(step) + self.batch_size)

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
