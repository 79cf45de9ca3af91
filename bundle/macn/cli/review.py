from pathlib import Path
from typing import Annotated

import typer


def review(
    result: Annotated[Path, typer.Argument(help="A slide's result folder.")],
    slide: Annotated[Path | None, typer.Option(metavar="FILE", help="The slide, if it has moved.")] = None,
    port: Annotated[int, typer.Option(metavar="N", help="By default any free one.", show_default=False)] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page.")] = True,
) -> None:
    """Review candidates and ductless tracts in the browser."""
    from macn.serving.review import review as serve_review

    serve_review(result, slide, port, browser)
