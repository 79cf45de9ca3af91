"""The ways in which a user names a model."""

import tempfile
from dataclasses import replace
from pathlib import Path

from macn.errors import ConfigError, ModelError, OutputError
from macn.networks import Model, load_model

STARTER = Path(__file__).resolve().parents[1] / "starter.pt"


def open_model(name: str | Path | None, threshold: float | None = None) -> Model:
    """A model file, a training folder, `starter`, or `models:/NAME@ALIAS` in MLflow's registry."""
    if name is None:
        raise ConfigError("model: not set. Give the model.pt that training wrote: --model FILE.")
    if threshold is not None and not (isinstance(threshold, int | float) and 0.05 <= threshold < 1):
        raise ConfigError(f"threshold: {threshold!r} can't be used. Give a probability from 0.05 to below 1.")
    path = Path(str(name))
    if path.as_posix() == "starter":
        model = load_model(STARTER)
    elif path.as_posix().startswith("models:/"):
        model = _from_registry(path.as_posix())
    else:
        model = load_model(path / "model.pt" if path.is_dir() else path)
    return model if threshold is None else replace(model, threshold=threshold)


def _from_registry(uri: str) -> Model:
    from macn.engine import store

    name, by_alias, alias = uri.removeprefix("models:/").partition("@")
    name, _, number = name.partition("/")
    try:
        with store.connect() as client, tempfile.TemporaryDirectory() as folder:
            found = (
                client.get_model_version_by_alias(name, alias) if by_alias else client.get_model_version(name, number)
            )
            return load_model(client.download_artifacts(found.run_id, "model/model.pt", folder))
    except OutputError as error:
        raise ModelError(
            f"{uri}: not in the registry at {store.tracking_uri()} ({error.__cause__}). "
            "Register a run with `macn compare --register NAME@ALIAS`."
        ) from error
