from pathlib import Path
from typing import Annotated

import typer

from macn.cli.options import parse_settings


def review(
    results: Annotated[Path, typer.Argument(help="The output folder of `macn segment`, or one slide's folder in it.")],
    slide: Annotated[Path | None, typer.Option(metavar="FILE", help="A single slide, if it has moved.")] = None,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="The model that outlines and learns, if it has moved.")
    ] = None,
    port: Annotated[int, typer.Option(metavar="N", help="By default the one of last time.", show_default=False)] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a config key of learning.")
    ] = None,
) -> None:
    """Open the workbench: review and correct cases, sign them off, and teach the model."""
    parse_settings(settings)
    from macn.serving.workbench.server import serve

    serve(results, slide, model, port, browser, settings or [])
