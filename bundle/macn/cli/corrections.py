from pathlib import Path
from typing import Annotated

import typer

from macn.cli.tables import print_table


def corrections(
    result: Annotated[Path, typer.Argument(help="A slide's result folder.")],
    add: Annotated[Path | None, typer.Option(metavar="FILE", help="Outlines that were corrected in a viewer.")] = None,
    withdraw: Annotated[
        int | None, typer.Option(metavar="N", help="Take back the correction with this number.")
    ] = None,
    slide: Annotated[Path | None, typer.Option(metavar="FILE", help="The slide, if it has moved.")] = None,
) -> None:
    """List a slide's corrections, add a file of them, or take one back."""
    from macn.workflows.corrections import change_corrections

    history = change_corrections(result, add, withdraw, slide)
    print_table(
        ["", "Action", "Objects", "By", "When", "Withdrawn"],
        [(n, each.action, len(each.objects), each.who, each.when, each.withdrawn) for n, each in enumerate(history, 1)],
    )
