"""A network in formats that need no MACN. Each is checked against torch before it is kept."""

import io
import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch

from macn.errors import ModelError
from macn.model import Model

_TOLERANCE = 1e-3


def write_torchscript(model: Model, path: Path, metadata: dict[str, Any], inference_config: dict[str, Any]) -> None:
    """With the two files that `monai.bundle.load` expects inside it."""
    inside = {"metadata.json": json.dumps(metadata), "inference.json": json.dumps(inference_config)}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.jit.save(torch.jit.trace(model.network.eval(), _pairs(model, 2), check_trace=False), path, inside)
        pairs = _pairs(model, 3)
        _check("TorchScript", model, pairs, torch.jit.load(path)(pairs).numpy())


def write_onnx(model: Model, path: Path) -> None:
    import onnxruntime

    traced, pairs = to_onnx(model.network, (_pairs(model, 2),), {"pairs": {0: "batch"}}), _pairs(model, 3)
    session = onnxruntime.InferenceSession(traced, providers=["CPUExecutionProvider"])
    _check("ONNX", model, pairs, session.run(None, {"pairs": pairs.numpy()})[0])
    path.write_bytes(traced)


def to_onnx(network: torch.nn.Module, example: tuple[torch.Tensor, ...], free: dict[str, dict[int, str]]) -> bytes:
    """`free` names each input, and those of its axes that may have any size."""
    buffer: Any = io.BytesIO()
    options: dict[str, Any] = {"input_names": list(free), "output_names": ["output"], "dynamo": False}
    with warnings.catch_warnings(action="ignore"):
        try:
            torch.onnx.export(network.eval(), example, buffer, dynamic_axes={**free, "output": {0: "batch"}}, **options)
        except torch.onnx.errors.OnnxExporterError as error:
            raise ModelError(f"ONNX can't express this network ({str(error).splitlines()[0]}).") from error
    return buffer.getvalue()


def _pairs(model: Model, count: int) -> torch.Tensor:
    coarse = 255 * torch.rand(count, 6, 16, 16, generator=torch.Generator().manual_seed(count))
    return torch.nn.functional.interpolate(coarse, model.patch_px, mode="bilinear")


def _check(name: str, model: Model, pairs: torch.Tensor, logits: np.ndarray) -> None:
    with torch.no_grad():
        expected = model.network(pairs).numpy()
    if logits.shape != expected.shape or np.abs(logits - expected).max() > _TOLERANCE * np.abs(expected).max():
        raise ModelError(f"The {name} model disagrees with torch, so it was not kept.")
