"""Checking a config before anything is built from it. MONAI itself accepts any key and any value."""

import inspect
import re
import sys
from annotationlib import Format
from collections.abc import Mapping
from pathlib import Path
from pydoc import locate
from types import TracebackType
from typing import Any

from monai.bundle import ComponentLocator, ConfigParser

from macn.errors import ConfigError, did_you_mean, user_error
from macn.files import CONFIGS

_MONAI_KEYS = {"_meta_", "finalize", "save_execute_config"}
# The networks and the data are not among these: they are compared as they were built.
_PARTS_THAT_SHAPE_WEIGHTS = {"loss", "optimizer", "average", "hard_negatives", "train", "tract_dataset"}
_PARTS_THAT_SHAPE_WEIGHTS |= {"view", "structures", "augmentations"}
_POSITIVE = {"epochs", "steps_per_epoch", "batch_size", "val_interval", "mpp", "patch_px", "tile_px", "validation_mm2"}
_POSITIVE |= {"passes", "pairs_per_slide", "tract_pairs_per_slide", "tract_mpp", "tract_patch_px"}


def checked_settings(shipped: str) -> dict[str, Any]:
    """Refuse unknown keys and unusable values in the running config; return its top-level constants.

    Under `overrides` they also have what was changed inside the config's parts, such as `loss#gamma`.

    Args:
        shipped: the file in configs/ that the config is, or is an overlay on.
    """
    if getattr(sys.modules["__main__"].__spec__, "name", "") == "monai.bundle.__main__":
        sys.excepthook = _without_traceback
    config, defaults = _running_parser().get(), ConfigParser.load_config_file(CONFIGS / shipped)
    referenced = set(re.findall(r"[@%](\w+)", repr(config)))
    _check_keys(config, defaults, referenced | _MONAI_KEYS, "")
    constants = {
        key: _checked_value(key, value, defaults.get(key))
        for key, value in config.items()
        if key not in (*_MONAI_KEYS, "settings") and _is_plain(value)
    }
    parts = {key: value for key, value in config.items() if key in _PARTS_THAT_SHAPE_WEIGHTS}
    usual = _leaves(defaults)
    return {**constants, "overrides": {key: value for key, value in _leaves(parts).items() if usual.get(key) != value}}


def _leaves(node: Any, path: str = "") -> dict[str, Any]:
    """Every value in a config, under its key with the keys above it."""
    children = node.items() if isinstance(node, Mapping) else enumerate(node) if isinstance(node, list) else None
    if children is None:
        return {path[1:]: node if isinstance(node, str | int | float | None) else repr(node)}
    return {key: value for name, child in children for key, value in _leaves(child, f"{path}#{name}").items()}


def _running_parser() -> ConfigParser:
    """MONAI gives a config's parts no reference to the config, so it is taken from the call that is building this."""
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigParser):
        frame = frame.f_back
    assert frame, "checked_settings is to be declared in a bundle config"
    return frame.f_locals["self"]


def _check_keys(node: Any, default: Any, allowed: set[str], where: str) -> None:
    if isinstance(node, list):
        for index, child in enumerate(node):
            _check_keys(child, None, allowed, f"{where}{index}#")
    if not isinstance(node, dict):
        return
    default = default if isinstance(default, dict) else {}
    known = _parameters(node["_target_"]) if "_target_" in node else set(default)
    for key, child in node.items():
        exempt = key.startswith("_") if "_target_" in node else key in allowed
        if known and key not in known and not exempt:
            raise ConfigError(f"There is no config key '{where}{key}'. {did_you_mean(key, known)}")
        if key != "_meta_":
            _check_keys(child, default.get(key), allowed, f"{where}{key}#")


def _parameters(target: str) -> set[str]:
    """The names that a component takes; none if it takes any."""
    module = None if "." in target else ComponentLocator().get_component_module_name(target)
    component = locate(f"{module[0] if isinstance(module, list) else module}.{target}" if module else target)
    if not callable(component):
        raise ConfigError(f"_target_: '{target}' can't be found. Give the full dotted name of a class or function.")
    parameters = inspect.signature(component, annotation_format=Format.STRING).parameters
    return set() if any(p.kind is p.VAR_KEYWORD for p in parameters.values()) else set(parameters)


def _is_plain(value: Any) -> bool:
    if isinstance(value, Mapping):
        return all(map(_is_plain, value.values()))
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return not value.startswith(("$", "@")) if isinstance(value, str) else True


def _checked_value(key: str, value: Any, default: Any) -> Any:
    if isinstance(default, bool):
        valid, wanted = isinstance(value, bool), "True or False"
    elif isinstance(default, int):
        valid, wanted = isinstance(value, int) and value >= (key in _POSITIVE), "a whole number"
    elif isinstance(default, float):
        # YAML reads 1e-4 as text.
        value = float(value) if re.fullmatch(r"[\d.]+e-?\d+", str(value), re.IGNORECASE) else value
        valid, wanted = isinstance(value, int | float) and (value > 0 if key in _POSITIVE else value >= 0), "a number"
    elif isinstance(default, list) and _is_plain(default):
        valid, wanted = isinstance(value, list | tuple), f"a list, such as {default}"
    else:
        return str(value) if isinstance(value, Path) else value
    if not valid:
        bound = " above 0" if key in _POSITIVE else ", 0 or more" if "number" in wanted else ""
        raise ConfigError(f"{key}: {value!r} can't be used. Give {wanted}{bound}.")
    return value


def _without_traceback(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
    if cause := user_error(error):
        print(f"Error: {cause}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, traceback)
