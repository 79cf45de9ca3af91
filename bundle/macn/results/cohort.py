"""The tables of all slides in an output folder. They are derived, but what a user adds to them is kept."""

import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from macn.analysis.measurements import Measurements
from macn.errors import ManifestError, OutputError
from macn.files import from_spreadsheet, sha256, write_csv
from macn.results.entry import Entry, read_entry, write_entry
from macn.results.folder import ResultFolder
from macn.tables import Table, read_table

log = logging.getLogger(__name__)

COHORT, REVIEWED = "cohort.csv", "reviewed.csv"
REVIEWED_LABELS = "reviewed.geojson"

_FIRST_COLUMNS = {COHORT: ["slide", "folder", "status"], REVIEWED: ["slide", "annotations", "patient", "mpp", "review"]}
_LAST_COLUMNS = [*(each.name for each in fields(Measurements)), "signed_by", "signed_at", "model", "notices", "error"]
_TELLING_COLUMNS = {COHORT: {"slide", "folder"}, REVIEWED: {"slide", "annotations", "review"}}
_DERIVED = {*_FIRST_COLUMNS[COHORT], *_FIRST_COLUMNS[REVIEWED], *_LAST_COLUMNS} - {"patient"}

Entries = dict[ResultFolder, Entry]


@dataclass(frozen=True)
class CohortCase:
    """A slide's folder as it is now. `summary` is empty if there is no finished result."""

    folder: ResultFolder
    entry: Entry
    summary: Mapping[str, Any]

    @property
    def row(self) -> dict[str, Any]:
        """Of `cohort.csv`."""
        entry, summary = self.entry, self.summary
        name = Path(entry.slide_path).name if entry.slide_path else summary.get("slide", {}).get("name", "")
        row = {**entry.columns, "slide": name, "folder": self.folder.path.name}
        if entry.is_replaced:
            return {**row, "status": "replaced"}
        if entry.failure:
            return {**row, "status": "failed", "error": entry.failure}
        if not summary:
            return {**row, "status": "unfinished"}
        signed = summary.get("sign_off") or {}
        return {
            **row,
            "status": "done",
            **summary["measurements"],
            "signed_by": signed.get("who"),
            "signed_at": signed.get("when"),
            "model": summary["model"] and summary["model"]["sha256"][:12],
            "notices": " ".join(summary["notices"]),
        }

    @property
    def has_labels(self) -> bool:
        is_usable = self.summary and self.entry.slide_path and not self.entry.is_replaced
        return bool(is_usable) and (self.folder.path / REVIEWED_LABELS).exists()

    @property
    def manifest_row(self) -> dict[str, Any]:
        """Of `reviewed.csv`."""
        return {
            **self.entry.columns,
            "slide": self.entry.slide_path,
            "annotations": f"./{self.folder.path.name}/{REVIEWED_LABELS}",
            "mpp": self.summary["slide"]["mpp"],
            "review": self.summary["measurements"]["review"],
        }


def users_columns(manifest_columns: Mapping[str, str]) -> dict[str, str]:
    """A manifest's columns, under names that the tables don't need themselves."""
    columns = {name: value for name, value in manifest_columns.items() if name != "review"}
    return {f"{name}_in_manifest" if name in _DERIVED else name: value for name, value in columns.items()}


def check_cohort_tables(out: Path) -> None:
    """Refuse, before any work is done, to replace a table that isn't ours."""
    for name in (COHORT, REVIEWED):
        _read(out / name)


def read_cohort(out: Path) -> list[CohortCase]:
    folders = map(ResultFolder, sorted(out.iterdir()))
    return [CohortCase(folder, entry, folder.summary or {}) for folder in folders if (entry := read_entry(folder))]


def write_cohort_tables(out: Path) -> list[dict[str, Any]]:
    """Write a row for each slide in `out`, and a manifest of what was reviewed. The caller holds the books' lock."""
    cases = read_cohort(out)
    entries = {case.folder: case.entry for case in cases}
    added: dict[str, None] = {}
    for name in (COHORT, REVIEWED):
        if table := _read(out / name):
            added |= dict.fromkeys(_take_edits(out / name, table, cases, entries))
    for case in cases:
        if entries[case.folder] != case.entry:
            write_entry(case.folder, entries[case.folder])
    cases = [replace(case, entry=entries[case.folder]) for case in cases]
    added |= {name: None for case in cases for name in case.entry.columns}

    rows = sorted((case.row for case in cases), key=lambda row: (row["slide"], row["folder"]))
    write_csv(out / COHORT, [*_FIRST_COLUMNS[COHORT], *added, *_LAST_COLUMNS], rows)
    reviewed = [case.manifest_row for case in cases if case.has_labels]
    if reviewed or (out / REVIEWED).exists():
        write_csv(out / REVIEWED, list(dict.fromkeys([*_FIRST_COLUMNS[REVIEWED], *added])), reviewed)
    for case in cases:
        if case.entry.in_tables != case.entry.columns:
            write_entry(case.folder, replace(case.entry, in_tables=case.entry.columns))
    return rows


def _read(path: Path) -> Table | None:
    if not path.exists():
        return None
    remedy = "Rename it, or choose another --out."
    try:
        table = read_table(path)
    except ManifestError as error:
        raise OutputError(f"{error} MACN would replace this file. {remedy}") from error
    if not _TELLING_COLUMNS[path.name] <= set(table.columns):
        raise OutputError(f"{path}: MACN didn't write this file, and would replace it. {remedy}")
    return table


def _take_edits(path: Path, table: Table, cases: Sequence[CohortCase], entries: Entries) -> list[str]:
    """Move what the user has changed in a table into `entries`, and return the table's columns that are the user's."""
    columns = {name: from_spreadsheet(name) for name in table.columns if name not in _DERIVED}
    by_name = {folder.path.name: folder for folder in entries}
    by_slide: dict[str, list[ResultFolder]] = {}
    for case in cases:
        by_slide.setdefault(case.row["slide"], []).append(case.folder)
    would_lose = bool(table.problems)
    for cells in table.rows.values():
        typed = {column: from_spreadsheet(cells.get(name, "")) for name, column in columns.items()}
        folder_name = from_spreadsheet(cells.get("folder") or Path(cells.get("annotations", "")).parent.name)
        # A folder may have been renamed, and a spreadsheet makes 7 of 007.
        namesakes = by_slide.get(Path(from_spreadsheet(cells.get("slide", ""))).name, [])
        if owner := by_name.get(folder_name) or (namesakes[0] if len(namesakes) == 1 else None):
            entries[owner] = _edited(entries[owner], typed)
        else:
            would_lose |= any(typed.values())
    if would_lose:
        kept = path.with_name(f"kept-{sha256(path)[:8]}-{path.name}")
        shutil.copyfile(path, kept)
        log.warning("%s has rows that belong to no result here; a copy is kept as %s.", path, kept.name)
    in_use = {name for name in columns if any(cells.get(name) for cells in table.rows.values())}
    return [
        column for name, column in columns.items() if name in in_use or not re.fullmatch(r"patient|column \d+", name)
    ]


def _edited(entry: Entry, typed: Mapping[str, str]) -> Entry:
    edits = {name: value for name, value in typed.items() if not _is_same(value, entry.in_tables.get(name, ""))}
    return replace(entry, columns={**entry.columns, **edits})


def _is_same(saved: str, written: str) -> bool:
    """A spreadsheet saves numbers in its own way: without leading zeros, or with a decimal comma."""
    try:
        return saved == written or float(saved.replace(",", ".")) == float(written.replace(",", "."))
    except ValueError:
        return False
