"""What runs the network: ONNX Runtime for a saved model on a CPU without bfloat16, and torch otherwise."""

import logging
from contextlib import suppress
from importlib.metadata import version
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

import macn
from macn.errors import ConfigError, OutputError
from macn.files import atomic, exclusive, home
from macn.networks import Model, Segmenter, autocast, class_logits
from macn.networks.portable import to_onnx
from macn.networks.precision import has_bf16

log = logging.getLogger(__name__)

RUNTIMES = ("auto", "torch")


class Runtime(Protocol):
    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        """From uint8 (batch, height, width, 3) views to (batch, classes, height, width) probabilities."""
        ...


def choose_runtime(model: Model, device: torch.device, mixed_precision: bool, name: str) -> Runtime:
    """A model that has no file is still being trained, so there is nothing to compile."""
    if name == "auto" and device.type == "cpu" and model.sha256 and not (mixed_precision and has_bf16(device)):
        try:
            return _Onnx(model)
        except Exception as error:  # Any timm encoder may come here, and exporters raise errors of their own.
            log.warning("ONNX Runtime can't run this network (%.100s); torch does, more slowly.", str(error).strip())
    return _Torch(model, device, mixed_precision)


def check_runtime(name: str) -> None:
    if name not in RUNTIMES:
        raise ConfigError(f"runtime: there is no '{name}'. Give {' or '.join(RUNTIMES)}.")


class _Probabilities(nn.Module):
    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, detail: Tensor, context: Tensor) -> Tensor:
        views = (view.permute(0, 3, 1, 2) for view in (detail, context))
        return class_logits(self.network.segment(*views)).sigmoid()


class _Torch:
    def __init__(self, model: Model, device: torch.device, mixed_precision: bool) -> None:
        self.network, self.device, self.mixed_precision = _Probabilities(model.network), device, mixed_precision

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        with torch.no_grad(), autocast(self.device, self.mixed_precision):
            views = (torch.from_numpy(view).to(self.device) for view in (detail, context))
            return self.network.eval()(*views).cpu().numpy()


class _Onnx:
    """It folds batch norm and activations into the convolutions, but has no bfloat16."""

    def __init__(self, model: Model) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        # Idle threads must leave their cores to the slide reader, and plans for one tile size don't serve the next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        self.session = onnxruntime.InferenceSession(_traced(model), options, ["CPUExecutionProvider"])

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        return self.session.run(None, {"detail": detail, "context": context})[0]


def _traced(model: Model) -> bytes:
    """The network as ONNX for tiles of any size. Tracing takes seconds, so the result is kept if it can be."""
    cached = home() / "cache" / f"{str(model.sha256)[:24]}-{macn.__version__}-{version('timm')}.onnx"
    if cached.exists():
        return cached.read_bytes()
    views = tuple(torch.zeros(1, model.patch_px, model.patch_px, 3, dtype=torch.uint8) for _ in range(2))
    free = {name: {0: "batch", 1: f"{name}_height", 2: f"{name}_width"} for name in ("detail", "context")}
    traced = to_onnx(_Probabilities(model.network), views, free)
    # Other processes may be doing the same.
    with suppress(OutputError), exclusive(cached.parent), atomic(cached) as scratch:
        scratch.write_bytes(traced)
    return traced
