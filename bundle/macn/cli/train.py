from pathlib import Path
from typing import Annotated

import typer

import macn
from macn.cli.options import InitialModelOption, PresetOption, SetOption, parse_settings


def train(
    manifest: Annotated[Path, typer.Argument(help="A CSV of slides and labels, or a folder of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets model.pt. A run that is there is resumed.")],
    preset: PresetOption = None,
    initial_model: InitialModelOption = None,
    settings: SetOption = None,
) -> None:
    """Train a model on labelled slides."""
    overrides = parse_settings(settings, "manifest", "out", "output_dir", "preset", "initial_model")
    macn.train(manifest, out, preset or "fast", initial_model, **overrides)
