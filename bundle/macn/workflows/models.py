"""The ways in which a user names a model."""

from pathlib import Path

from macn.errors import ConfigError
from macn.networks import Model, load_model

STARTER = Path(__file__).resolve().parents[1] / "starter.pt"


def open_model(name: str | Path | None, threshold: float | None = None) -> Model:
    """A model file, a training folder, `starter`, or `models:/NAME@ALIAS` in MLflow's registry."""
    if name is None:
        raise ConfigError("model: not set. Give the model.pt that training wrote: --model FILE.")
    path = Path(str(name))
    if path.as_posix() == "starter":
        if (path / "model.pt").exists():
            raise ConfigError(
                "starter: is both the starter model and a folder here. Give starter/model.pt, or rename it."
            )
        model = load_model(STARTER)
    elif path.as_posix().startswith("models:/"):
        from macn.engine.runs import registered_model  # MLflow takes seconds to import.

        model = registered_model(path.as_posix())
    else:
        model = load_model(path / "model.pt" if path.is_dir() else path)
    return model if threshold is None else model.with_threshold(threshold)
