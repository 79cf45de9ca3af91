"""The file that holds a model."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch

from macn.classes import ClassRule
from macn.errors import ModelError
from macn.files import atomic, sha256
from macn.model import FORMAT_VERSION, Model, Shortcuts
from macn.networks.baselines import Baseline
from macn.networks.frozen_macn import FrozenMACN
from macn.networks.macn import MACN
from macn.networks.migrations import migrated
from macn.networks.segmenter import Segmenter
from macn.networks.weights import find_weights

_NETWORKS: dict[str, type[Segmenter]] = {"MACN": MACN, "FrozenMACN": FrozenMACN, "Baseline": Baseline}


def save_model(model: Model, path: Path) -> None:
    save_tensors(_packed(model), path)


def load_model(path: str | Path) -> Model:
    """Read a model file onto the CPU. Nothing in the file is run.

    The weights of a frozen encoder are not in the file. They are downloaded if this machine lacks them.
    """
    path = Path(path)
    content = load_tensors(path, FORMAT_VERSION)
    try:
        return _unpacked(migrated(content), sha256(path), path.parent)
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ModelError(f"{path}: not a MACN model ({error!r:.200}). Use a model.pt that training wrote.") from error


def _packed(model: Model) -> dict[str, Any]:
    int8 = model.shortcuts.int8 and torch.frombuffer(bytearray(model.shortcuts.int8), dtype=torch.uint8)
    return {
        **model.describe(),
        "sha256": None,
        "model": {name: tensor.cpu() for name, tensor in model.network.learned_state().items()},
        "first_stage": model.first_stage and _packed(model.first_stage),
        "shortcuts": {"tile_px": model.shortcuts.tile_px, "int8": int8, "checks": model.shortcuts.checks},
    }


def _unpacked(content: Mapping[str, Any], digest: str, folder: Path) -> Model:
    shortcuts = dict(content["shortcuts"])
    if shortcuts.get("int8") is not None:
        shortcuts["int8"] = shortcuts["int8"].numpy().tobytes()
    built = {
        "network": _network(content, folder),
        "rules": {name: ClassRule(**rule) for name, rule in content["rules"].items()},
        "first_stage": content["first_stage"] and _unpacked(content["first_stage"], f"first-{digest}", folder),
        "shortcuts": Shortcuts(**shortcuts),
        "sha256": digest,
    }
    return Model(**{item.name: {**content, **built}[item.name] for item in fields(Model)})


def _network(content: Mapping[str, Any], folder: Path) -> Segmenter:
    kind, arguments = _NETWORKS[content["network"]["name"]], content["network"]["arguments"]
    _refuse_outside_sources(arguments)
    if kind is FrozenMACN:
        named = arguments["encoder_weights"]
        start: dict[str, Any] = {"encoder_weights": find_weights(named["sha256"], named["hub_id"], beside=folder)}
    else:
        start = {"pretrained": False}
    network = kind(**{**arguments, **start})
    network.arguments = arguments
    network.load_learned_state(content["model"], assign=True)
    if isinstance(network, FrozenMACN):
        network.frozen.fix_adapters()  # Fine-tuning can then compute each feature once.
    return network.eval()


def save_tensors(content: Mapping[str, Any], path: Path) -> None:
    # Through memory, because torch reports a full disk as an internal assertion.
    buffer = io.BytesIO()
    torch.save(dict(content), buffer)
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getvalue())


def load_tensors(path: Path, format_version: int, mmap: bool = False) -> dict[str, Any]:
    """Read a file of tensors and plain values, whose format is at most `format_version`."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file. Give the model.pt that `macn train` wrote.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=mmap)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, ValueError, IndexError, KeyError) as error:
        raise ModelError(
            f"{path}: damaged, or holds more than weights and plain values, so it was not loaded. "
            "Use a file that MACN wrote."
        ) from error
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise ModelError(f"{path}: not a MACN file. Use a model.pt that training wrote.")
    if content["format_version"] > format_version:
        raise ModelError(f"{path}: written by a newer MACN (format {content['format_version']}). Upgrade MACN.")
    return content


def _refuse_outside_sources(arguments: Mapping[str, Any]) -> None:
    """timm can be told to read other files or a hub; a model file must not be able to tell it so."""
    options = arguments.get("encoder_options") or {}
    if ":" in arguments["encoder"] or any(key.startswith(("pretrained", "checkpoint", "cache")) for key in options):
        raise ValueError("its encoder refers to another file")
