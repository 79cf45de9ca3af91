"""Reading CSV files as spreadsheets and people save them."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from macn.errors import ManifestError

MAX_BYTES = 32 * 2**20

# The first heading of each that a file has is taken.
HEADINGS = {
    "slide": ("slide", "slides", "slidepath", "slidefile", "image"),
    "annotations": ("annotations", "annotation", "annotationspath", "annotationpath", "labels", "label"),
    "patient": ("patient", "patients", "patientid", "case", "caseid"),
    "split": ("split", "splits"),
    "mpp": ("mpp",),
    "stain": ("stain", "staining"),
}
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 50


@dataclass(frozen=True)
class Table:
    """Rows and problems go by the row numbers that a spreadsheet shows.

    A column that is one of `HEADINGS` has that name, and any other keeps the name that it was given.
    """

    columns: list[str]
    rows: dict[int, dict[str, str]]
    problems: list[tuple[int, str]]


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ManifestError(
                f"{path}: is larger than {MAX_BYTES // 2**20} MiB, so it is no manifest. Check the path."
            )
        content = path.read_bytes()
    except OSError as error:
        raise ManifestError(f"{path}: can't be read ({error.strerror}). Check the path and permissions.") from error
    # Guessing from letter statistics garbles short files. With next to nothing sampled, what decodes wins, UTF-8 first.
    match = from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], steps=1, chunk_size=1).best()
    if match is None or "\0" in str(match):
        raise ManifestError(f"{path}: is not text. In a spreadsheet, save it as 'CSV UTF-8'.")
    return str(match)


def read_table(path: Path) -> Table:
    """A table that has a `slide` column."""
    # Excel obeys a first line such as `sep=;`, and doesn't show or count it.
    text = read_text(path)
    hint = re.match(r'"?sep=(.)"?[,;\t]*(\r\n|\r|\n)', text, re.IGNORECASE)
    text = text[hint.end() :] if hint else text
    delimiter, header_row, header = _find_header(path, text, (hint[1] if hint else "") + _DELIMITERS)
    known = _known_columns(header)
    for name, index in known.items():
        if [_heading(cell) for cell in header].count(_heading(header[index])) > 1:
            raise ManifestError(f"{path}: row {header_row} has more than one '{name}' column. Keep one.")
    table = Table(_names(header, known), {}, [])
    number = 0
    try:
        for number, record in enumerate(_records(text, delimiter), 1):
            if number <= header_row or record == header:
                continue
            cells = dict(zip(table.columns, record, strict=False))
            known_cells = [cells.get(name, "") for name in known]
            if any(record[len(header) :]):
                remedy = f"Put quotes round any value that holds '{delimiter}', such as a number with a decimal comma."
                table.problems.append((number, f"it has {len(record)} cells under {len(header)} headings. {remedy}"))
            elif any("\n" in cell or "\r" in cell for cell in known_cells):
                table.problems.append((number, "a cell runs over several lines. Look for a quote that is not closed."))
            elif any(record):
                table.rows[number] = cells
    except csv.Error as error:
        table.problems.append((number + 1, f"it can't be read ({error}). Look for a quote that is not closed."))
    return table


def _records(text: str, delimiter: str) -> Iterator[list[str]]:
    for record in csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True):
        yield [cell.strip() for cell in record]


def _find_header(path: Path, text: str, delimiters: str) -> tuple[str, int, list[str]]:
    """The delimiter, number and cells of the row that has the most known headings, `slide` among them."""
    candidates = []
    for delimiter in delimiters:
        with suppress(csv.Error):
            for number, record in enumerate(islice(_records(text, delimiter), _HEADER_WITHIN_ROWS), 1):
                if "slide" in _known_columns(record):
                    candidates.append((delimiter, number, record))
    if not candidates:
        first = next(iter(text.strip().splitlines()), "")
        raise ManifestError(
            f"{path}: has no 'slide' column; "
            + (f"its first row is {first!r:.200}. " if first else "it is empty. ")
            + "Head the columns slide, annotations and, if needed, patient, split, mpp."
        )
    return max(candidates, key=lambda found: (len(_known_columns(found[2])), len(found[2]), -found[1]))


def _known_columns(header: Sequence[str]) -> dict[str, int]:
    headings = [_heading(cell) for cell in header]
    found = {name: [headings.index(one) for one in known if one in headings] for name, known in HEADINGS.items()}
    return {name: indices[0] for name, indices in found.items() if indices}


def _names(header: Sequence[str], known: dict[str, int]) -> list[str]:
    """A name for each column. One that has none, or the name of another, is given its number."""
    standard = {index: name for name, index in known.items()}
    names: list[str] = []
    for index, cell in enumerate(header):
        name = standard.get(index, cell)
        names.append(name if name and name not in names else f"{name or 'column'} {index + 1}")
    return names


def _heading(cell: str) -> str:
    """`Patient ID` is `patientid`, and `MPP (µm/px)` is `mpp`."""
    return re.sub(r"[\s_.*:#-]", "", re.split(r"[(\[]", cell)[0]).casefold()
