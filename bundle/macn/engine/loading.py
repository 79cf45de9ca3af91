"""Reading batches in other processes."""

import sys
from collections.abc import Iterable
from typing import Any

from torch.utils.data import DataLoader


def batch_loader(items: Any, batches: Iterable[list[Any]], workers: int, pin_memory: bool = False) -> DataLoader:
    """On Linux the workers are forked. Otherwise each imports torch anew, and is sent all stored features."""
    start_method = "fork" if workers and sys.platform == "linux" else None
    return DataLoader(
        items, batch_sampler=batches, num_workers=workers, pin_memory=pin_memory, multiprocessing_context=start_method
    )
