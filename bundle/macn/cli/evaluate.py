from pathlib import Path
from typing import Annotated, Any

import typer

import macn
from macn.cli.options import JsonOption, ModelOption, SetOption, answer, parse_settings, refuse_unknown
from macn.cli.tables import print_table

_MEASURES = {
    "pixel": "Pixels",
    "pixel_filtered": "Pixels, paper's patches",
    "boundary": "Boundary",
}


def evaluate(
    manifest: Annotated[Path, typer.Argument(help="A CSV of slides and labels, or a folder of them.")],
    model: ModelOption,
    split: Annotated[
        str | None, typer.Option(metavar="NAME", help="test, val or train: by default the first that has rows.")
    ] = None,
    results: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Score the outlines that `macn segment` has stored here."),
    ] = None,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a model against labels."""
    overrides = parse_settings(settings, "manifest", "model", "split", "results")
    refuse_unknown(overrides, macn.evaluate)
    answer(lambda: macn.evaluate(manifest, model, split, results=results, **overrides), show_scores, as_json)


def show_scores(result: dict[str, Any]) -> None:
    ratios, counts = ("precision", "recall", "f1"), ("labelled", "found", "predicted", "count_error")
    print_table(
        ["Objects", "P", "R", "F1", "Labelled", "Found", "Predicted", "Off by"],
        [[name, *map(scores["object"].get, (*ratios, *counts))] for name, scores in result["classes"].items()],
    )
    if (agreement := result["tract_agreement"])["tracts"]:
        print(f"  Whether a tract has a duct: right in {agreement['agreed']} of {agreement['tracts']} labelled tracts.")
    print_table(
        ["Slide", "Class", "Labelled", "Found", "Predicted", "Off by"],
        [
            [row["slide"], name, *map(scores["object"].get, counts)]
            for row in result["slides"]
            for name, scores in row["classes"].items()
        ],
    )
    print_table(
        ["Outlines", "Precision", "Recall", "F1", "IoU"],
        [[name, *map(result[key].get, (*ratios, "iou"))] for key, name in _MEASURES.items()],
    )
    for notice in result["notices"]:
        print(notice)
