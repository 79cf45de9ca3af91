"""The `macn` command. Each command imports its workflow when it runs, so that `--help` is instant."""

import io
import logging
import sys
from typing import Annotated

import typer

import macn
from macn.cli import (
    compare,
    configs,
    corrections,
    crossvalidate,
    demo,
    evaluate,
    export,
    inspect,
    learn,
    report,
    review,
    sections,
    segment,
    serve,
    study,
    train,
)
from macn.errors import MacnError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
_FOR_SLIDES = (demo, inspect, segment, review, sections, corrections, report)
_FOR_MODELS = (learn, train, evaluate, crossvalidate, compare, study, export, configs, serve)
for module in (*_FOR_SLIDES, *_FOR_MODELS):
    app.command()(getattr(module, module.__name__.rpartition(".")[2]))
app.command()(serve.install_server)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(macn.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Find bile ducts in liver whole-slide images. For research; not a medical device."""


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("macn").setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="macn")
    except MacnError as error:
        sys.exit(f"Error: {error}")
