from pathlib import Path
from typing import Annotated

import typer

import macn
from macn.cli.options import ModelOption


def export(
    model: ModelOption, out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the bundle.")]
) -> None:
    """Write a self-contained MONAI bundle. It holds TorchScript, ONNX and MLflow models too."""
    print(f"Wrote {macn.export(model, out)}.")
