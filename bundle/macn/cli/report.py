from pathlib import Path
from typing import Annotated

import typer

import macn
from macn.cli.options import MppOption, SetOption, parse_settings
from macn.errors import ConfigError


def report(
    slides: Annotated[list[Path], typer.Argument(help="A slide, or folders or manifests of labelled slides.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each slide, and cohort.csv.")],
    annotations: Annotated[Path | None, typer.Option(metavar="FILE", help="The labels of a single slide.")] = None,
    mpp: MppOption = None,
    settings: SetOption = None,
) -> None:
    """Measure and report labelled slides, without a model."""
    options = parse_settings(settings)
    for key in options.keys() - {"label_map", "stain", "formats"}:
        raise ConfigError(f"--set {key}: report takes label_map, stain and formats.")
    macn.report_labels(slides, out, annotations, mpp, **options)
