"""The ways in which a user names a model."""

from pathlib import Path
from typing import Any

from macn.errors import ConfigError
from macn.inference.unloaded import open_unloaded
from macn.model import Model

STARTER = Path(__file__).resolve().parents[1] / "starter.pt"
EXPORTED_MODEL = "macn.pt"
"""The whole model in a bundle, where `model.pt` is the plain state dict that MONAI's tools expect."""


def open_model(name: str | Path | None, threshold: float | None = None) -> Model:
    """A model file, a training folder, a bundle, `starter`, or `models:/NAME@ALIAS` in MLflow's registry."""
    if _is_in_registry(name):
        from macn.tracking.runs import registered_model  # MLflow takes seconds to import.

        model = registered_model(Path(str(name)).as_posix())
    else:
        from macn.networks import load_model  # So does torch.

        model = load_model(_file_of(name))
    return model if threshold is None else model.with_threshold(threshold)


def open_for_inference(name: str | Path | None, threshold: float | None = None) -> Model[Any]:
    """Like `open_model`, but the weights of a model file are loaded only if torch turns out to be needed."""
    model: Model[Any] = open_model(name) if _is_in_registry(name) else open_unloaded(_file_of(name))
    return model if threshold is None else model.with_threshold(threshold)


def _is_in_registry(name: str | Path | None) -> bool:
    return Path(str(name)).as_posix().startswith("models:/")


def _file_of(name: str | Path | None) -> Path:
    if name is None:
        raise ConfigError("model: not set. Give the model.pt that training wrote: --model FILE.")
    path = Path(str(name))
    if path.as_posix() == "starter":
        if (path / "model.pt").exists():
            raise ConfigError(
                "starter: is both the starter model and a folder here. Give starter/model.pt, or rename it."
            )
        return STARTER
    if (path / "models" / EXPORTED_MODEL).exists():
        return path / "models" / EXPORTED_MODEL
    file = path / "model.pt" if path.is_dir() else path
    is_of_a_bundle = file.name == "model.pt" and file.with_name(EXPORTED_MODEL).exists()
    return file.with_name(EXPORTED_MODEL) if is_of_a_bundle else file
