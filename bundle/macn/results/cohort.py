"""The tables of all slides in an output folder. They are derived, but what a user adds to them is kept."""

import logging
import re
import shutil
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from macn.analysis.measurements import Measurements
from macn.errors import ManifestError, OutputError
from macn.files import from_spreadsheet, sha256, write_csv
from macn.results.books import books_lock
from macn.results.entry import Entry, read_entry, write_entry
from macn.results.folder import ResultFolder
from macn.tables import Table, read_table

log = logging.getLogger(__name__)

COHORT, REVIEWED = "cohort.csv", "reviewed.csv"
REVIEWED_LABELS = "reviewed.geojson"

_FIRST_COLUMNS = {COHORT: ["slide", "folder", "status"], REVIEWED: ["slide", "annotations", "patient", "mpp", "review"]}
_LAST_COLUMNS = [*(each.name for each in fields(Measurements)), "model", "notices", "error"]
_TELLING_COLUMNS = {COHORT: {"slide", "folder"}, REVIEWED: {"slide", "annotations", "review"}}
_DERIVED = {*_FIRST_COLUMNS[COHORT], *_FIRST_COLUMNS[REVIEWED], *_LAST_COLUMNS} - {"patient"}

Entries = dict[ResultFolder, Entry]


def users_columns(manifest_columns: Mapping[str, str]) -> dict[str, str]:
    """A manifest's columns, under names that the tables don't need themselves."""
    columns = {name: value for name, value in manifest_columns.items() if name != "review"}
    return {f"{name}_in_manifest" if name in _DERIVED else name: value for name, value in columns.items()}


def check_cohort_tables(out: Path) -> None:
    """Refuse, before any work is done, to replace a table that isn't ours."""
    for name in (COHORT, REVIEWED):
        _read(out / name)


def write_cohort_tables(out: Path) -> Path:
    """Write a row for each slide in `out`, and a manifest of what was reviewed."""
    with books_lock(out):
        folders = map(ResultFolder, sorted(out.iterdir()))
        entries = {folder: entry for folder in folders if (entry := read_entry(folder))}
        summaries = {folder: folder.summary or {} for folder in entries}
        rows = {folder: _row(folder, entry, summaries[folder]) for folder, entry in entries.items()}
        added: dict[str, None] = {}
        for name in (COHORT, REVIEWED):
            if table := _read(out / name):
                added |= dict.fromkeys(_take_edits(out / name, table, entries, rows))
        for folder, entry in entries.items():
            write_entry(folder, entry)
            added |= dict.fromkeys(entry.columns)

        cohort = [{**rows[folder], **entry.columns} for folder, entry in entries.items()]
        cohort.sort(key=lambda row: (row["slide"], row["folder"]))
        write_csv(out / COHORT, [*_FIRST_COLUMNS[COHORT], *added, *_LAST_COLUMNS], cohort)
        usable = [folder for folder, entry in entries.items() if summaries[folder] and _has_labels(folder, entry)]
        reviewed = [_manifest_row(folder, entries[folder], summaries[folder]) for folder in usable]
        if reviewed or (out / REVIEWED).exists():
            write_csv(out / REVIEWED, list(dict.fromkeys([*_FIRST_COLUMNS[REVIEWED], *added])), reviewed)
        for folder, entry in entries.items():
            write_entry(folder, replace(entry, in_tables=entry.columns))
    return out / COHORT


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


def _take_edits(path: Path, table: Table, entries: Entries, rows: Mapping[ResultFolder, dict[str, Any]]) -> list[str]:
    """Move what the user has changed in a table into `entries`, and return the table's columns that are the user's."""
    columns = {name: from_spreadsheet(name) for name in table.columns if name not in _DERIVED}
    by_name = {folder.path.name: folder for folder in entries}
    by_slide: dict[str, list[ResultFolder]] = {}
    for folder, row in rows.items():
        by_slide.setdefault(row["slide"], []).append(folder)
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


def _row(folder: ResultFolder, entry: Entry, summary: Mapping[str, Any]) -> dict[str, Any]:
    name = Path(entry.slide_path).name if entry.slide_path else summary.get("slide", {}).get("name", "")
    row = {"slide": name, "folder": folder.path.name}
    if entry.is_replaced:
        return {**row, "status": "replaced"}
    if entry.failure:
        return {**row, "status": "failed", "error": entry.failure}
    if not summary:
        return {**row, "status": "unfinished"}
    model = summary["model"] and summary["model"]["sha256"][:12]
    return {**row, "status": "done", **summary["measurements"], "model": model, "notices": " ".join(summary["notices"])}


def _has_labels(folder: ResultFolder, entry: Entry) -> bool:
    return entry.slide_path is not None and not entry.is_replaced and (folder.path / REVIEWED_LABELS).exists()


def _manifest_row(folder: ResultFolder, entry: Entry, summary: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "slide": entry.slide_path,
        "annotations": f"./{folder.path.name}/{REVIEWED_LABELS}",
        "mpp": summary["slide"]["mpp"],
        "review": summary["measurements"]["review"],
        **entry.columns,
    }
