from pathlib import Path
from typing import Annotated

import typer

import macn
from macn.cli.evaluate import show_scores
from macn.cli.options import InitialModelOption, JsonOption, PresetOption, SetOption, answer, parse_settings


def crossvalidate(
    manifest: Annotated[Path, typer.Argument(help="A CSV of slides, labels and patients.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets each fold, the scores, the mistakes and model.pt.")],
    preset: PresetOption = None,
    initial_model: InitialModelOption = None,
    patient: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Leave out only these; by default each. May be repeated.")
    ] = None,
    folds: Annotated[int, typer.Option(metavar="N", help="With more patients, several are left out at once.")] = 10,
    settings: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score a recipe on each patient in turn, then train it on all. Run it again to resume."""
    own_options = "manifest", "out", "output_dir", "preset", "initial_model", "patients", "folds"
    overrides = parse_settings(settings, *own_options)
    arguments = manifest, out, preset or "fast", initial_model, patient or (), folds
    answer(lambda: macn.cross_validate(*arguments, **overrides), show_scores, as_json)
