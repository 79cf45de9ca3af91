from pathlib import Path
from typing import Annotated

import typer

from macn.cli.options import ModelOption


def serve(
    slides: Annotated[Path, typer.Argument(metavar="SLIDES_DIR", help="A folder of slides.")],
    model: ModelOption,
    port: Annotated[int, typer.Option(metavar="N")] = 8000,
    mpp: Annotated[
        float | None, typer.Option(metavar="UM", help="µm per pixel of slides and uploads that state none.")
    ] = None,
    work: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The results that get the corrections. By default SLIDES_DIR/macn."),
    ] = None,
) -> None:
    """Run MONAI Label for QuPath. Pre-annotate, correct, submit, retrain."""
    from macn.serving.label.server import serve as run_server

    run_server(slides, model, port, mpp, work)


def install_server() -> None:
    """Install MONAI Label, for `macn serve`."""
    from macn.serving.label.install import install

    install()
    print("MONAI Label is installed.")
