"""A manifest's rows: from the cells that were typed to checked values."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from macn.errors import ManifestError

Split = Literal["train", "val", "test"]

Cells = Mapping[str, str]
"""One row's text, under the names `slide`, `annotations`, `patient`, `split`, `mpp`, `stain` and the user's own."""

Problem = tuple[int, str]
"""A row's number, or 0 for the whole manifest, and what is wrong with it."""

_SPLITS: dict[Split, tuple[str, ...]] = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "validate"),
    "test": ("test", "testing"),
}
_NOT_GIVEN = ("", "na", "n/a", "#n/a", "nan", "none", "null", "-")
_TRICHROME = re.compile(r"tri-?[ck]h?r?o|masson|goldner|azan|^(mtc?|mts|tri|tc)$", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    number: int
    """As a spreadsheet shows it. In a list or a folder, the position counted from 1."""
    slide: Path
    annotations: Path | None
    patient: str
    split: Split
    mpp: float | None
    stain: str | None = None
    """`trichrome` or `other`, if the row says."""
    columns: Cells = field(default_factory=dict, compare=False)
    """All that was typed about the slide but its files and its scale."""


@dataclass
class Parsed:
    """The rows of a manifest, with defaults in place of the cells that `problems` tells of."""

    name: str
    rows: list[Row]
    problems: list[Problem]
    unknown_split: set[int]

    def raise_problems(self) -> None:
        if not self.problems:
            return
        ordered = sorted(self.problems, key=lambda problem: problem[0] or math.inf)
        lines = [f"  row {number}: {text}" if number else f"  {text}" for number, text in ordered]
        count = "1 problem" if len(lines) == 1 else f"{len(lines)} problems"
        raise ManifestError("\n".join([f"{self.name}: {count}", *lines]))


def normal_split(name: str) -> Split:
    """`train`, `val` or `test`, however it was spelled."""
    for split, spellings in _SPLITS.items():
        if name.strip().casefold() in spellings:
            return split
    raise ManifestError(f"'{name}' is not a split. Use train, val or test.")


def parse_rows(name: str, folder: Path, table: Mapping[int, Cells], problems: Sequence[Problem] = ()) -> Parsed:
    """Make rows of a table's cells. Relative paths start at `folder`."""
    parsed = Parsed(name, [], list(problems), set())
    slides = {number: _path(folder, cells["slide"]) for number, cells in table.items() if cells.get("slide")}
    identities = _identities(slides)
    for number, cells in table.items():
        if number not in slides:
            parsed.problems.append((number, "it names no slide. Fill it in, or delete the row."))
            continue
        split: Split = "train"
        mpp = None
        try:
            split = normal_split(cells.get("split") or split)
        except ManifestError as error:
            parsed.problems.append((number, str(error)))
            parsed.unknown_split.add(number)
        try:
            mpp = _mpp(cells.get("mpp", ""))
        except ManifestError as error:
            parsed.problems.append((number, str(error)))
        annotations = _path(folder, cells["annotations"]) if cells.get("annotations") else None
        patient = cells.get("patient") or identities[number]
        columns = {name: text for name, text in cells.items() if name not in ("slide", "annotations", "mpp")}
        stain = _stain(cells.get("stain", ""))
        parsed.rows.append(Row(number, slides[number], annotations, patient, split, mpp, stain, columns))
    if not table and not problems:
        raise ManifestError(f"{name}: lists no slides. Add at least one.")
    return parsed


def real_path(path: Path) -> Path:
    """The file behind any links. Unlike `Path.resolve`, this accepts a loop of them."""
    return Path(os.path.realpath(path))


def _path(folder: Path, text: str) -> Path:
    # Explorer's "Copy as path" adds the quotes.
    return (folder / os.path.expanduser(text.strip('"').replace("\\", "/"))).absolute()  # noqa: PTH111


def _identities(slides: Mapping[int, Path]) -> dict[int, str]:
    """A name for each row's slide: its stem, or its whole path if another slide has that stem too."""
    files = {number: real_path(path) for number, path in slides.items()}
    stems = {files[number]: path.stem for number, path in reversed(list(slides.items()))}
    by_stem = defaultdict(list)
    for file, stem in stems.items():
        by_stem[stem.casefold()].append(file)
    return {
        number: stems[file] if len(by_stem[stems[file].casefold()]) == 1 else str(file)
        for number, file in files.items()
    }


def _stain(text: str) -> str | None:
    if text.casefold() in (*_NOT_GIVEN, "auto", "unknown", "?"):
        return None
    return "trichrome" if _TRICHROME.search(text) else "other"


def _mpp(text: str) -> float | None:
    if text.casefold() in _NOT_GIVEN:
        return None
    try:
        # No slide has a thousand µm a pixel, so a comma can only be a decimal one.
        mpp = float(re.sub(r"\s*[µμu]m(/(px|pixel))?$", "", text).replace(",", "."))
    except ValueError:
        mpp = math.nan
    if not 0 < mpp < math.inf:
        raise ManifestError(
            f"mpp is '{text}'. Give µm per pixel, such as 0.25, or leave it empty to use the slide's own."
        )
    return mpp
