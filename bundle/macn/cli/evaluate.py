from pathlib import Path
from typing import Annotated, Any

import typer

import macn
from macn.cli.options import JsonOption, ModelOption, SetOption, answer, parse_settings
from macn.cli.tables import print_table

_MEASURES = {
    "pixel": "Pixels",
    "pixel_filtered": "Pixels, paper's patches",
    "object": "Objects",
    "boundary": "Boundary",
}


def evaluate(
    manifest: Annotated[Path, typer.Argument(help="A CSV of slides and labels, or a folder of them.")],
    model: ModelOption,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="test, val or train: by default the first that has rows.")
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model against labels."""
    overrides = parse_settings(settings, "manifest", "model", "split")
    answer(lambda: macn.evaluate(manifest, model, split, **overrides), show_scores, as_json)


def show_scores(result: dict[str, Any]) -> None:
    print_table(
        ["Pooled", "Precision", "Recall", "F1", "IoU", "Dice"],
        [
            [name, *map(result[key].get, ("precision", "recall", "f1", "iou", "dice"))]
            for key, name in _MEASURES.items()
        ],
    )
    print_table(
        ["Slide", "IoU", "Labelled", "Found", "Predicted", "False per mm²"],
        [
            [
                row["slide"],
                row["pixel"]["iou"],
                *map(row["object"].get, ("labelled", "found", "predicted")),
                row["false_per_mm2"],
            ]
            for row in result["slides"]
        ],
    )
    for notice in result["notices"]:
        print(notice)
