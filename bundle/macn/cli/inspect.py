from pathlib import Path
from typing import Annotated, Any

import typer

import macn
from macn.cli.options import JsonOption, MppOption, answer, parse_settings
from macn.cli.tables import print_table
from macn.errors import ConfigError


def inspect(
    path: Annotated[Path, typer.Argument(help="A slide, annotation file, manifest or model.")],
    annotations: Annotated[Path | None, typer.Option(metavar="FILE", help="The slide's labels.")] = None,
    mpp: MppOption = None,
    picture: Annotated[Path | None, typer.Option(metavar="PNG", help="Draw sampled pairs with their labels.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="`classes` or `label_map`, as for training.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what MACN understands of a file."""
    labels = parse_settings(settings)
    for key, value in labels.items():
        if not isinstance(value, {"classes": list, "label_map": dict}.get(key, ())):
            raise ConfigError(f"--set {key}: inspect takes classes=[NAME, ...] and label_map={{OLD: NEW, ...}}.")
    answer(lambda: macn.inspect(path, annotations, mpp, picture=picture, **labels), _show, as_json)


def _show(described: dict[str, Any]) -> None:
    if "rows" in described:
        for row in described["rows"]:
            _show(row)
        return
    print_table(["", ""], [(key, _listed(value)) for key, value in described.items() if key != "labels"])
    if labels := described.get("labels"):
        rows = [(name, totals["count"], totals["area_px"], totals.get("area_um2")) for name, totals in labels.items()]
        print_table(["Class", "Count", "Area, px²", "Area, µm²"], rows)


def _listed(value: Any) -> Any:
    return "\n".join(f"{key}: {item}" for key, item in value.items()) or None if isinstance(value, dict) else value
