"""A model whose weights stay in its file. With a compiled network in the cache, it runs without torch."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from macn.classes import ClassRule
from macn.errors import ModelError
from macn.files import sha256
from macn.inference.cache import cached
from macn.model import Model, Shortcuts


@dataclass(frozen=True)
class UnloadedNetwork:
    """What tiling and the reports need to know of a network. `load` gives its stage of the model, with the weights."""

    name: str
    arguments: Mapping[str, Any]
    size_multiple: int
    uses_context: bool
    load: Callable[[], Model]


def open_unloaded(path: Path) -> Model[UnloadedNetwork]:
    """The model in a file. Only the first time that a file is opened does this import torch."""
    if not path.is_file():
        raise ModelError(f"{path}: no such file. Give the model.pt that `macn train` wrote.")
    digest = sha256(path)

    @cache
    def load() -> Model:
        from macn.networks import load_model

        model = load_model(path)
        if model.sha256 != digest:
            raise ModelError(f"{path}: has changed since it was opened. Run again when its training has ended.")
        return model

    description = cached(("description", digest), ".json", lambda: json.dumps(_described(load())).encode())
    return _from_description(json.loads(description), load)


def with_weights(model: Model[Any]) -> Model:
    """One stage of a model, ready for torch."""
    if not isinstance(model.network, UnloadedNetwork):
        return model
    loaded = model.network.load()
    return replace(model, network=loaded.network, shortcuts=replace(model.shortcuts, int8=loaded.shortcuts.int8))


def _described(model: Model) -> dict[str, Any]:
    description = model.describe()
    description["network"] |= {"size_multiple": model.network.size_multiple, "uses_context": model.network.uses_context}
    description["shortcuts"] = {"tile_px": model.shortcuts.tile_px, "checks": model.shortcuts.checks}
    description["first_stage"] = model.first_stage and _described(model.first_stage)
    return description


def _from_description(description: Mapping[str, Any], load: Callable[[], Model]) -> Model[UnloadedNetwork]:
    first_stage = description["first_stage"]
    values = {
        **description,
        "network": UnloadedNetwork(**description["network"], load=load),
        "rules": {name: ClassRule(**rule) for name, rule in description["rules"].items()},
        "shortcuts": Shortcuts(**description["shortcuts"]),
        "first_stage": first_stage and _from_description(first_stage, lambda: load().stages[1]),
    }
    return Model(**{item.name: values[item.name] for item in fields(Model)})
