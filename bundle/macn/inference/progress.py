"""Showing how far a long task has come."""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from tqdm import tqdm

if TYPE_CHECKING:
    from torch.utils.data import DataLoader

log = logging.getLogger(__name__)

SECONDS_BETWEEN_LINES = 10


def with_progress[T](batches: Sequence[T] | DataLoader[T], task: str) -> Iterator[T]:
    """A bar on a terminal. In a file, a line at the start and then one now and again."""
    if sys.stderr.isatty():
        yield from tqdm(batches, task, unit="batch", leave=False)
        return
    next_line = time.monotonic()
    for done, batch in enumerate(batches):
        if time.monotonic() >= next_line:
            log.info("%s: %d%%", task, 100 * done // len(batches))
            next_line = time.monotonic() + SECONDS_BETWEEN_LINES
        yield batch
