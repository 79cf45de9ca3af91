"""Several processes under `torchrun`. With one process, all of this does nothing."""

import os
from collections.abc import Sequence
from datetime import timedelta

import torch
from torch import distributed, nn

from macn.networks import usable_device


def launched() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def start(device: torch.device | str | None = None) -> None:
    """Join the other processes. The wait is long, as one of them may be busy with a large slide."""
    if launched() and not distributed.is_initialized():
        own = usable_device(device)
        if own.type == "cuda":
            torch.cuda.set_device(own)
        backend = "cpu:gloo,cuda:nccl" if own.type == "cuda" else "gloo"
        distributed.init_process_group(backend, timeout=timedelta(days=7))


def stop() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def my_share[T](items: Sequence[T]) -> Sequence[T]:
    return items[rank() :: world_size()]


def gather[T](items: list[T]) -> list[T]:
    """Every process's items, in every process."""
    shares = [items] * world_size()
    if distributed.is_initialized():
        distributed.all_gather_object(shares, items)
    return [item for share in shares for item in share]


def barrier() -> None:
    """Wait until every process has come this far."""
    gather([])


def copy_from_first(network: nn.Module) -> None:
    """Batch-norm statistics drift apart between processes; validation must score the ones that are saved."""
    if distributed.is_initialized():
        for buffer in network.buffers():
            distributed.broadcast(buffer, 0)


def data_parallel(network: nn.Module) -> nn.Module:
    """Some timm encoders hold layers that their feature maps never pass through."""
    if not distributed.is_initialized():
        return network
    return nn.parallel.DistributedDataParallel(network, find_unused_parameters=True)
