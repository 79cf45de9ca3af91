"""A trained network with everything needed to use it, and the file that holds it."""

import io
import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import torch

from macn.errors import ConfigError, ModelError
from macn.files import atomic, sha256
from macn.networks.baselines import Baseline
from macn.networks.macn import MACN
from macn.networks.segmenter import Segmenter

FORMAT_VERSION = 1
_NETWORKS: dict[str, type[Segmenter]] = {"MACN": MACN, "Baseline": Baseline}


@dataclass(frozen=True)
class Shortcuts:
    """Quicker ways of running a model that were found not to change its answer.

    Attributes:
        tile_px: a larger tile.
        screen: a compact model that says where this one need not look.
        int8: the network as a quantised ONNX model.
        checks: what each shortcut that was asked for scored, and whether it is used.
    """

    tile_px: int | None = None
    screen: "Model | None" = None
    int8: bytes | None = field(default=None, repr=False)
    checks: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Model:
    """A network and how to run it.

    Attributes:
        classes: the name of each output. The first is the one that is counted and scored.
        mpp: µm per pixel of the detail patch.
        patch_px: side of the training patches.
        tile_px, halo_px: side of the largest inference tile, and of its margin that is discarded.
        threshold: the probability above which a pixel belongs to the first class.
        min_area_um2: smaller objects are dropped.
        appearance: colour and texture of the training tissue.
        provenance: how it was trained and what it scored.
        sha256: of the file that it was loaded from.
    """

    network: Segmenter
    classes: list[str]
    mpp: float
    patch_px: int
    tile_px: int
    halo_px: int
    threshold: float = 0.5
    min_area_um2: float = 30.0
    appearance: list[list[float]] = field(default_factory=list)
    provenance: Mapping[str, Any] = field(default_factory=dict)
    shortcuts: Shortcuts = Shortcuts()
    sha256: str | None = None

    def __post_init__(self) -> None:
        multiple = self.network.size_multiple
        if self.patch_px % multiple or self.tile_px % multiple or self.tile_px < self.patch_px:
            raise ConfigError(
                f"patch_px {self.patch_px}, tile_px {self.tile_px}: both must be multiples of {multiple} for this "
                "network, and a tile no smaller than a patch."
            )
        if 2 * self.halo_px >= self.tile_px:
            raise ConfigError(f"halo_px: {self.halo_px} leaves nothing of a {self.tile_px} px tile. Lower it.")

    @property
    def largest_tile_px(self) -> int:
        return self.shortcuts.tile_px or self.tile_px

    @property
    def notices(self) -> list[str]:
        """What every output of this model has to say about it."""
        return list(self.provenance.get("notices", []))

    def describe(self) -> dict[str, Any]:
        """Everything but the weights."""
        return {
            "format_version": FORMAT_VERSION,
            **{item.name: getattr(self, item.name) for item in fields(self)},
            "network": {"name": type(self.network).__name__, "arguments": self.network.arguments},
            "shortcuts": dict(self.shortcuts.checks),
        }


def save_model(model: Model, path: Path) -> None:
    save_tensors(_packed(model), path)


def load_model(path: str | Path) -> Model:
    """Read a model file onto the CPU. Nothing in the file is run, and nothing is downloaded."""
    path = Path(path)
    content = load_tensors(path, FORMAT_VERSION)
    try:
        return _unpacked(content, sha256(path))
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise ModelError(f"{path}: not a MACN model ({error!r:.200}). Use a model.pt that training wrote.") from error


def _packed(model: Model) -> dict[str, Any]:
    weights = {name: tensor.cpu() for name, tensor in model.network.state_dict().items()}
    taken = model.shortcuts
    shortcuts = {
        "tile_px": taken.tile_px,
        "screen": taken.screen and _packed(taken.screen),
        "int8": taken.int8 and torch.frombuffer(bytearray(taken.int8), dtype=torch.uint8),
        "checks": taken.checks,
    }
    return {**model.describe(), "sha256": None, "model": weights, "shortcuts": shortcuts}


def _unpacked(content: Mapping[str, Any], digest: str) -> Model:
    arguments = content["network"]["arguments"]
    _refuse_outside_sources(arguments)
    network = _NETWORKS[content["network"]["name"]](**{**arguments, "pretrained": False})
    network.arguments = arguments
    network.load_state_dict(content["model"], assign=True)
    shortcuts = dict(content.get("shortcuts", {}))
    if shortcuts.get("screen"):
        shortcuts["screen"] = _unpacked(shortcuts["screen"], f"screen-{digest}")
    if shortcuts.get("int8") is not None:
        shortcuts["int8"] = shortcuts["int8"].numpy().tobytes()
    built = {"network": network.eval(), "shortcuts": Shortcuts(**shortcuts), "sha256": digest}
    return Model(**{item.name: {**content, **built}[item.name] for item in fields(Model)})


def save_tensors(content: Mapping[str, Any], path: Path) -> None:
    # Through memory, because torch reports a full disk as an internal assertion.
    buffer = io.BytesIO()
    torch.save(dict(content), buffer)
    with atomic(path) as scratch:
        scratch.write_bytes(buffer.getbuffer())


def load_tensors(path: Path, format_version: int) -> dict[str, Any]:
    """Read a file of tensors and plain values, whose format is at most `format_version`."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file. Give the model.pt that `macn train` wrote.")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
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
