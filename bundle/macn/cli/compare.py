from pathlib import Path
from typing import Annotated, Any

import typer

import macn
from macn.cli.options import JsonOption, answer
from macn.cli.tables import print_table


def compare(
    runs: Annotated[list[str] | None, typer.Argument(help="Names or ids. By default, all evaluated runs.")] = None,
    experiment: Annotated[str | None, typer.Option(metavar="NAME", help="Only this MLflow experiment.")] = None,
    manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use the scores on this manifest, not each run's latest.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Gets the table, a plot and predictions.")] = None,
    register: Annotated[
        str | None, typer.Option(metavar="NAME@ALIAS", help="Put the one named run into MLflow's model registry.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Rank evaluated runs, with bootstrap intervals."""
    answer(lambda: macn.compare(runs or (), experiment, manifest, out, register), show_comparison, as_json)


def show_comparison(result: dict[str, Any]) -> None:
    from macn.scoring.cases import score_prefix  # Not at the top, so that --help stays instant.

    def span(ends: list[float]) -> str:
        return f"{ends[0]:.2f} to {ends[1]:.2f}"

    counts = ("precision", "recall", "f1", "count_error")
    print_table(
        ["Method", "Objects", "P", "R", "F1", "Count error"],
        [
            [row["method"], name, *(row.get(f"{score_prefix(name)}_{key}") for key in counts)]
            for row in result["rows"]
            for name in row["classes"]
        ],
    )
    pixel = [f"pixel_{name}" for name in ("precision", "recall", "f1", "iou")]
    print_table(
        ["Method", "P", "R", "F1", "IoU", "95% interval"],
        [[row["method"], *map(row.get, pixel), span(row["iou_interval"])] for row in result["rows"]],
    )
    more = ("pixel_filtered_iou", "tract_agreement", "object_dice", "boundary_f1", "false_per_mm2")
    print_table(
        ["Method", "Paper's IoU", "Tract agreement", "Object Dice", "Boundary F1", "False per mm²"],
        [[row["method"], *map(row.get, more)] for row in result["rows"]],
    )
    print_table(
        ["Method", "Seeds", "IoU behind best", "M parameters", "mm² a second"],
        [
            [r["method"], len(r["runs"]), span(r["behind_best_interval"]), r["parameters"] / 1e6, r["mm2_per_second"]]
            for r in result["rows"]
        ],
    )
    print(f"Intervals resample {result['unit']}s and seeds. Where 'behind best' includes 0, the order is not settled.")
