from pathlib import Path
from typing import Annotated, Any

import typer

import macn
from macn.cli.options import JsonOption, SetOption, answer, parse_settings
from macn.cli.tables import print_table
from macn.serving.orphans import end_with_parent


def learn(
    results: Annotated[Path, typer.Argument(help="The output folder of `macn segment`.")],
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="The model to start from, if not the one of the results.")
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
    ends_with_parent: Annotated[bool, typer.Option("--end-with-parent", hidden=True)] = False,
) -> None:
    """Fine-tune on the cases that are signed off. If the new model is better, redo the other cases with it."""
    overrides = parse_settings(settings, "manifest", "output_dir", "initial_model")
    if ends_with_parent:
        end_with_parent()
    answer(lambda: macn.learn(results, model, **overrides), _show, as_json)


def _show(outcome: dict[str, Any]) -> None:
    rows = [(name, scores["before"], scores["after"]) for name, scores in outcome["classes"].items()]
    print_table(["F1 on held-out tissue", "Before", "After"], rows)
    print("The new model is taken." if outcome["served"] else f"The old model stays: {outcome['objection']}.")
