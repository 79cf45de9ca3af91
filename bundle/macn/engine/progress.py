"""What the terminal shows while a model trains."""

import logging
import sys
import time
from typing import Any

from ignite.engine import Engine, Events
from ignite.handlers import ProgressBar

from macn import distributed
from macn.engine.validation import PooledScores
from macn.inference.progress import SECONDS_BETWEEN_LINES
from macn.scoring.models import describe_counts

log = logging.getLogger(__name__)


class Progress:
    """A bar over each epoch's steps and a line at its end. Leaves the epoch's mean loss in `state.metrics`."""

    def __init__(self, scores: PooledScores) -> None:
        self.scores = scores
        self._losses: list[float] = []
        self._next_line = 0.0

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._step)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._epoch)
        if distributed.rank() == 0:
            ProgressBar(disable=None).attach(trainer, metric_names=["loss"])

    def _step(self, trainer: Any) -> None:
        if not self._losses:
            self.scores.result = {}  # An epoch that isn't validated has no scores.
        self._losses.append(trainer.state.output["loss"].item())
        trainer.state.metrics["loss"] = sum(self._losses) / len(self._losses)
        if not sys.stderr.isatty() and distributed.rank() == 0 and time.monotonic() >= self._next_line:
            steps = trainer.state.max_epochs * trainer.state.epoch_length
            log.info("Training: %d%%", 100 * trainer.state.iteration // steps)
            self._next_line = time.monotonic() + SECONDS_BETWEEN_LINES

    def _epoch(self, trainer: Any) -> None:
        self._losses = []
        line = f"Epoch {trainer.state.epoch}/{trainer.state.max_epochs}: loss {trainer.state.metrics['loss']:.4f}"
        if (result := self.scores.result) and result["slides"]:
            line += f". Validation: {describe_counts(result)}"
        if distributed.rank() == 0:
            log.info(line)
