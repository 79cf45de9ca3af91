from pathlib import Path
from typing import Annotated

import typer

from macn.cli.evaluate import show_scores
from macn.cli.options import SetOption, parse_settings


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets the slides, the model and the result.")] = Path("demo"),
    settings: SetOption = None,
) -> None:
    """Train and segment on synthetic biopsies."""
    from macn.workflows.demo import demo as run_demo

    scores, result = run_demo(out, **parse_settings(settings, "manifest", "out", "output_dir", "preset"))
    show_scores(scores)
    print("The tissue is synthetic: these scores say nothing about accuracy on real slides.")
    print(f"To review the result: macn review {result}")
    print(f"Open the report: {(result / 'report.html').resolve().as_uri()}")
