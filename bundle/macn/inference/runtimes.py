"""Choosing what runs a network: torch on a GPU, and on a CPU whatever a short timing has found quickest."""

import json
import logging
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any, Protocol

import numpy as np

from macn.errors import ConfigError, MacnError, ModelError
from macn.inference.cache import cached
from macn.inference.onnx_runtime import OnnxRuntime
from macn.inference.unloaded import with_weights
from macn.machine import processor_features
from macn.model import Model

log = logging.getLogger(__name__)

RUNTIMES = ("auto", "torch", "onnx", "int8")
_TIMED_CALLS = 3
# Torch takes seconds to import, so it must be this many times quicker than the others to be chosen.
_TORCH_HANDICAP = 1.2


class Runtime(Protocol):
    calls_at_once: int
    description: str

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        """From uint8 (batch, height, width, 3) views to (batch, classes, height, width) probabilities."""
        ...


def check_runtime(name: str) -> None:
    if name not in RUNTIMES:
        raise ConfigError(f"runtime: there is no '{name}'. Give one of {', '.join(RUNTIMES)}.")


def choose_runtime(model: Model[Any], device: str, mixed_precision: bool, name: str) -> Runtime:
    return _start(runtime_name(model, device, mixed_precision, name), model, device, mixed_precision)


def runtime_name(model: Model[Any], device: str, mixed_precision: bool, wanted: str) -> str:
    """The runtime that is used when `wanted` is asked for."""
    if wanted == "int8" and model.shortcuts.has_int8:
        return "int8"
    if wanted == "onnx" and model.sha256:
        return "onnx"
    # A model that has no file is still being trained, so there is nothing to compile.
    if wanted == "torch" or device != "cpu" or model.sha256 is None:
        return "torch"
    inputs = "quickest", model.sha256, mixed_precision, model.shortcuts.has_int8, processor_features()
    return json.loads(cached(inputs, ".json", lambda: json.dumps(_quickest(model, mixed_precision)).encode()))


def _start(name: str, model: Model[Any], device: str, mixed_precision: bool) -> Runtime:
    if name == "onnx":
        graph = cached(("graph", model.sha256, version("timm")), ".onnx", lambda: _traced(model))
        return OnnxRuntime(graph, model.largest_tile_px)
    loaded = with_weights(model)
    if name == "int8" and loaded.shortcuts.int8:
        return OnnxRuntime(loaded.shortcuts.int8, model.largest_tile_px, "int8")
    from macn.inference.torch_runtime import TorchRuntime

    return TorchRuntime(loaded, device, mixed_precision)


def _traced(model: Model[Any]) -> bytes:
    from macn.inference.torch_runtime import trace

    loaded = with_weights(model)
    try:
        return trace(loaded)
    except Exception as error:  # Any timm encoder may come here, and exporters raise errors of their own.
        raise ModelError(f"ONNX Runtime can't run this network ({str(error).strip():.100}).") from error


def _quickest(model: Model[Any], mixed_precision: bool) -> str:
    loaded, seconds = with_weights(model), {}
    for name in ("onnx", "torch", "int8") if model.shortcuts.has_int8 else ("onnx", "torch"):
        try:
            runtime = _start(name, loaded, "cpu", mixed_precision)
        except MacnError as error:
            log.warning("%s Torch does, more slowly.", error)
            continue
        # Processor time, which other work on the machine hardly changes.
        seconds[name] = seconds_a_tile(runtime, model.patch_px, model.patch_px, time.process_time)
    seconds["torch"] *= _TORCH_HANDICAP
    return min(seconds, key=seconds.__getitem__)


def seconds_a_tile(runtime: Runtime, tile_px: int, patch_px: int, clock: Callable[[], float]) -> float:
    """The shortest of a few calls."""
    rng, context_px = np.random.default_rng(0), (tile_px + patch_px) // 2
    views = [rng.integers(0, 256, (1, side, side, 3), np.uint8) for side in (tile_px, context_px)]
    seconds = []
    for _ in range(_TIMED_CALLS):
        started = clock()
        runtime(*views)
        seconds.append(clock() - started)
    return min(seconds)
