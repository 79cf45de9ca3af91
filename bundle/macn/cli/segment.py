from pathlib import Path
from typing import Annotated

import typer

import macn
from macn.cli.options import ModelOption, MppOption, SetOption, parse_settings, refuse_unknown


def segment(
    slides: Annotated[list[Path], typer.Argument(help="Slides, folders of slides, or manifests.")],
    model: ModelOption,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each slide, and cohort.csv.")],
    mpp: MppOption = None,
    formats: Annotated[
        list[str] | None, typer.Option("--format", metavar="NAME", help="Also write asap or nifti. May be repeated.")
    ] = None,
    tracts: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A single slide's tract and vein outlines, not the model's.")
    ] = None,
    settings: SetOption = None,
) -> None:
    """Find the ducts in whole slides. Finished slides are skipped and an interrupted one is resumed."""
    overrides = parse_settings(settings, "slides", "model", "out", "output_dir", "mpp", "formats")
    overrides |= {"tracts": tracts} if tracts else {}
    refuse_unknown(overrides, macn.segment)
    macn.segment(slides, model, out, mpp, formats=formats or [], **overrides)
