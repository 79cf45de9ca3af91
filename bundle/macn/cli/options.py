"""Options that several commands share."""

import inspect
import json
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from macn.errors import ConfigError, did_you_mean

ModelOption = Annotated[
    str, typer.Option(metavar="FILE", help="A model.pt, `starter`, or models:/NAME@ALIAS in MLflow's registry.")
]
PresetOption = Annotated[
    list[str] | None,
    typer.Option(metavar="NAME", help="fast (the default), cnn, paper, or another overlay. May be repeated."),
]
InitialModelOption = Annotated[str | None, typer.Option("--from", metavar="MODEL", help="A model to fine-tune.")]
MppOption = Annotated[float | None, typer.Option(metavar="UM", help="µm per pixel, in place of what the file says.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key. May be repeated.")
]


def parse_settings(pairs: list[str] | None, *own_options: str) -> dict[str, Any]:
    """Values are YAML. `own_options` are the keys that the command has an argument for."""
    import yaml

    settings = {}
    for pair in pairs or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise ConfigError(f"--set {pair}: write it as KEY=VALUE, such as epochs=5.")
        if key in own_options:
            raise ConfigError(f"--set {pair}: this command has an argument of its own for that. See its --help.")
        try:
            # YAML would read 1e-4 as text.
            settings[key] = float(text) if re.fullmatch(r"\d+(\.\d*)?e-?\d+", text) else yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise ConfigError(f"--set {pair}: the value is not valid YAML. Write lists as [a, b].") from error
    return settings


def refuse_unknown(settings: dict[str, Any], function: Callable[..., object]) -> None:
    """Refuse a setting that `function` has no parameter for, or a value that isn't the True or False that it takes."""
    parameters = inspect.signature(function).parameters
    for key, value in settings.items():
        if key not in parameters:
            raise ConfigError(f"There is no config key '{key}'. {did_you_mean(key, parameters)}")
        if isinstance(parameters[key].default, bool) and not isinstance(value, bool):
            raise ConfigError(f"{key}: {value!r} can't be used. Give True or False.")


def answer(compute: Callable[[], dict[str, Any]], show: Callable[[dict[str, Any]], None], as_json: bool) -> None:
    """Print the result, and keep whatever libraries print out of it."""
    with redirect_stdout(sys.stderr):
        result = compute()
    if as_json:
        print(json.dumps(result))
    else:
        show(result)
