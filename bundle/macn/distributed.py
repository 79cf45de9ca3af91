"""Several processes under `torchrun`. With one process, all of this does nothing, and torch is not imported."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from macn.machine import usable_device

if TYPE_CHECKING:
    from torch import nn


def launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def start(device: object = None) -> None:
    """Join the other processes. The wait is long, as one of them may be busy with a large slide."""
    if not launched() or _has_joined():
        return
    import torch

    own_device = usable_device(device)
    if own_device != "cpu":
        torch.cuda.set_device(own_device)
    backend = "gloo" if own_device == "cpu" else "cpu:gloo,cuda:nccl"
    torch.distributed.init_process_group(backend, timeout=timedelta(days=7))


def stop() -> None:
    if _has_joined():
        import torch

        torch.distributed.destroy_process_group()


@contextmanager
def joined(device: object = None) -> Iterator[None]:
    start(device)
    yield
    stop()


def rank() -> int:
    return int(os.environ["RANK"]) if _has_joined() else 0


def world_size() -> int:
    return int(os.environ["WORLD_SIZE"]) if _has_joined() else 1


def my_share[T](items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: world_size()]


def gather[T](items: list[T]) -> list[T]:
    """Every process's items, in every process."""
    shares = [items] * world_size()
    if _has_joined():
        import torch

        torch.distributed.all_gather_object(shares, items)
    return [item for share in shares for item in share]


def barrier() -> None:
    """Wait until every process has come this far. Unlike torch's own barrier, this needs no GPU."""
    gather([])


def copy_from_first(network: nn.Module) -> None:
    """Batch-norm statistics drift apart between processes; validation must score the ones that are saved."""
    if _has_joined():
        import torch

        for buffer in network.buffers():
            torch.distributed.broadcast(buffer, 0)


def data_parallel(network: nn.Module) -> nn.Module:
    """Some timm encoders hold layers that their feature maps never pass through."""
    if not _has_joined():
        return network
    import torch

    return torch.nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)


def _has_joined() -> bool:
    if not launched():
        return False
    import torch

    return torch.distributed.is_initialized()
