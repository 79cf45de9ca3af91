"""What runs the network: on a CPU, ONNX Runtime in int8 or float32, unless torch is quicker in bfloat16."""

import logging
import zlib
from contextlib import suppress
from importlib.metadata import version
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

import macn
from macn.errors import ConfigError, ModelError
from macn.files import atomic, exclusive, home, in_private_home
from macn.networks import Model, Segmenter, autocast, class_logits
from macn.networks.portable import to_onnx
from macn.networks.precision import has_bf16, has_int8

log = logging.getLogger(__name__)

RUNTIMES = ("auto", "torch", "int8")
_CACHED = 8


class Runtime(Protocol):
    lanes: int  # How many calls it is best given at once.
    description: str

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        """From uint8 (batch, height, width, 3) views to (batch, classes, height, width) probabilities."""
        ...


def choose_runtime(model: Model, device: torch.device, mixed_precision: bool, name: str) -> Runtime:
    """A model that has no file is still being trained, so there is nothing to compile."""
    if uses_int8(model, device, name):
        return _Onnx(model, model.shortcuts.int8, "int8")
    if name != "torch" and device.type == "cpu" and model.sha256 and not (mixed_precision and has_bf16(device)):
        try:
            return _cached_onnx(model)
        except Exception as error:  # Any timm encoder may come here, and exporters raise errors of their own.
            log.warning("ONNX Runtime can't run this network (%.100s); torch does, more slowly.", str(error).strip())
    return _Torch(model, device, mixed_precision)


def uses_int8(model: Model, device: torch.device, name: str) -> bool:
    return model.shortcuts.int8 is not None and (name == "int8" or (name == "auto" and has_int8(device)))


def check_runtime(name: str) -> None:
    if name not in RUNTIMES:
        raise ConfigError(f"runtime: there is no '{name}'. Give one of {', '.join(RUNTIMES)}.")


class _Probabilities(nn.Module):
    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, detail: Tensor, context: Tensor) -> Tensor:
        views = (view.permute(0, 3, 1, 2) for view in (detail, context))
        return class_logits(self.network.segment(*views)).sigmoid()


class _Torch:
    lanes = 1

    def __init__(self, model: Model, device: torch.device, mixed_precision: bool) -> None:
        self.network, self.device, self.mixed_precision = _Probabilities(model.network), device, mixed_precision
        with autocast(device, mixed_precision):
            precision = torch.get_autocast_dtype(device.type) if torch.is_autocast_enabled(device.type) else "float32"
        self.description = f"torch on {device} in {str(precision).removeprefix('torch.')}"
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        with torch.no_grad(), autocast(self.device, self.mixed_precision):
            views = (torch.from_numpy(view).to(self.device) for view in (detail, context))
            return self.network.eval()(*views).cpu().numpy()


class _Onnx:
    """It folds batch norm and activations into the convolutions, but has no bfloat16."""

    def __init__(self, model: Model, graph: bytes | None, precision: str = "float32") -> None:
        import onnxruntime

        self.description = f"ONNX Runtime on cpu in {precision}"
        # Tiles side by side keep cores busier than one tile on all of them, but each needs its own memory.
        threads = torch.get_num_threads()
        self.lanes = min(threads, 2 if model.largest_tile_px > 512 else 4)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads - self.lanes + 1
        # Idle threads must leave their cores to the slide reader, and plans for one tile size don't serve the next.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_mem_pattern = False
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        views = {"detail": detail, "context": context}
        return self.session.run(None, {used.name: views[used.name] for used in self.session.get_inputs()})[0]


def _cached_onnx(model: Model) -> _Onnx:
    """Tracing takes seconds, so its result is kept."""
    name = f"{str(model.sha256)[:32]}-{macn.__version__}-{version('timm')}"
    # Its name ends with the checksum of its content, as damaged weights would go unnoticed.
    for path in home().glob(f"cache/{name}-*.onnx"):
        with suppress(OSError):
            if _file_name(name, graph := path.read_bytes()) == path.name:
                return _Onnx(model, graph)
            path.unlink()
    graph = trace(model)
    # Another process may be writing the same, or the folder may be read-only.
    with (
        suppress(OSError),
        exclusive(cache := in_private_home("cache")),
        atomic(cache / _file_name(name, graph)) as scratch,
    ):
        for old in sorted(cache.glob("*.onnx"), key=lambda path: -path.stat().st_mtime)[_CACHED - 1 :]:
            old.unlink()
        scratch.write_bytes(graph)
    return _Onnx(model, graph)


def _file_name(name: str, graph: bytes) -> str:
    return f"{name}-{zlib.crc32(graph):08x}.onnx"


def trace(model: Model) -> bytes:
    """The network as ONNX, checked against torch: some encoders' traces hold for one size only."""
    patch, rng = model.patch_px, np.random.default_rng(0)
    plain = _Torch(model, torch.device("cpu"), False)
    example = tuple(torch.zeros(1, patch, patch, 3, dtype=torch.uint8) for _ in range(2))
    free = {name: {0: "batch", 1: f"{name}_height", 2: f"{name}_width"} for name in ("detail", "context")}
    graph = to_onnx(plain.network, example, free)
    width = min(model.largest_tile_px, patch + model.network.size_multiple)
    views = [rng.integers(0, 256, (2, patch, side, 3), np.uint8) for side in (width, (width + patch) // 2)]
    if not np.allclose(_Onnx(model, graph)(*views), plain(*views), rtol=0.01, atol=1e-7):
        raise ModelError("its trace disagrees with torch")
    return graph
