from pathlib import Path
from typing import Annotated

import typer

from macn.cli.compare import show_comparison
from macn.cli.options import JsonOption, SetOption, answer, parse_settings


def study(
    manifest: Annotated[Path, typer.Argument(help="A manifest with training and test rows.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets a folder for each run, and the comparison.")],
    preset: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="small (the default), paper, or another overlay.")
    ] = None,
    variant: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="macn, baseline_* or ablation_*; by default all. May be repeated."),
    ] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Runs of each variant.")] = 1,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare the paper's baselines and ablations. Run it again to resume."""
    from macn.workflows import study as workflow

    overrides = parse_settings(settings, "manifest", "out", "output_dir", "preset", "variants", "seeds")
    chosen = preset or ["small"], variant or workflow.VARIANTS
    answer(lambda: workflow.study(manifest, out, *chosen, seeds, **overrides), show_comparison, as_json)
