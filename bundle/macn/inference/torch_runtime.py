"""Running a network with torch, and compiling it for ONNX Runtime."""

import numpy as np
import torch
from torch import Tensor, nn

from macn.errors import ModelError
from macn.inference.onnx_runtime import OnnxRuntime
from macn.model import Model
from macn.networks import Segmenter, autocast, class_logits
from macn.networks.portable import to_onnx


class _Probabilities(nn.Module):
    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, detail: Tensor, context: Tensor) -> Tensor:
        views = (view.permute(0, 3, 1, 2) for view in (detail, context))
        return class_logits(self.network.segment(*views)).sigmoid()


class TorchRuntime:
    """Torch on any device, in half precision if that is allowed and the device has it."""

    calls_at_once = 1

    def __init__(self, model: Model, device: str, mixed_precision: bool) -> None:
        self.network, self.device, self.mixed_precision = _Probabilities(model.network), device, mixed_precision
        kind = torch.device(device).type
        with autocast(device, mixed_precision):
            precision = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else torch.float32
        self.description = f"torch on {device} in {str(precision).removeprefix('torch.')}"
        self.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def __call__(self, detail: np.ndarray, context: np.ndarray) -> np.ndarray:
        with torch.no_grad(), autocast(self.device, self.mixed_precision):
            views = (torch.from_numpy(view).to(self.device) for view in (detail, context))
            return self.network.eval()(*views).cpu().numpy()


def trace(model: Model) -> bytes:
    """The network as ONNX, checked against torch: some encoders' traces hold for one size only."""
    patch, rng = model.patch_px, np.random.default_rng(0)
    plain = TorchRuntime(model, "cpu", mixed_precision=False)
    example = tuple(torch.zeros(1, patch, patch, 3, dtype=torch.uint8) for _ in range(2))
    free = {name: {0: "batch", 1: f"{name}_height", 2: f"{name}_width"} for name in ("detail", "context")}
    graph = to_onnx(plain.network, example, free)
    width = min(model.largest_tile_px, patch + model.network.size_multiple)
    views = [rng.integers(0, 256, (2, patch, side, 3), np.uint8) for side in (width, (width + patch) // 2)]
    # The sigmoid of ONNX Runtime is exact to about a millionth.
    if not np.allclose(OnnxRuntime(graph, patch)(*views), plain(*views), rtol=0.01, atol=2e-6):
        raise ModelError("its trace disagrees with torch")
    return graph
