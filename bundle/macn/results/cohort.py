"""The tables of all slides in an output folder."""

import csv
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock

from macn.errors import OutputError
from macn.files import write_csv
from macn.results.folder import ResultFolder

COHORT, REVIEWED = "cohort.csv", "reviewed.csv"
REVIEWED_LABELS = "reviewed.geojson"
_FIRST_COLUMNS = {COHORT: ["slide", "folder", "status"], REVIEWED: ["slide", "annotations", "patient", "mpp", "review"]}


def check_cohort_tables(out: Path) -> None:
    """Refuse, before any work is done, to replace a table that isn't ours."""
    for name, columns in _FIRST_COLUMNS.items():
        if (out / name).exists() and not (out / name).read_bytes().startswith(",".join(columns).encode()):
            raise OutputError(
                f"{out / name}: MACN didn't write this file, and would replace it. Rename it, or choose another --out."
            )


def write_cohort_tables(out: Path, failures: Sequence[Mapping[str, Any]] | None = None) -> Path:
    """Write a row for each finished slide in `out` and each of `failures`, and a manifest of what was reviewed.

    Without `failures`, those of the last run stay.
    """
    check_cohort_tables(out)
    with FileLock(out / ".tables.lock"):
        failures = _last_failures(out) if failures is None else failures
        failed = {failure["folder"] for failure in failures}
        folders = [folder for folder in map(ResultFolder, sorted(out.iterdir())) if folder.owner]
        finished = {folder: summary for folder in folders if (summary := folder.summary)}
        rows = [{**failure, "status": "failed"} for failure in failures]
        rows += [_row(folder, summary) for folder, summary in finished.items() if folder.path.name not in failed]
        rows.sort(key=lambda row: (row["slide"], row["folder"] or ""))
        measured = dict.fromkeys(key for summary in finished.values() for key in summary["measurements"])
        write_csv(out / COHORT, [*_FIRST_COLUMNS[COHORT], *measured, "model", "notices", "error"], rows)
        reviewed = [_manifest_row(*item) for item in finished.items() if (item[0].path / REVIEWED_LABELS).exists()]
        if reviewed or (out / REVIEWED).exists():
            write_csv(out / REVIEWED, _FIRST_COLUMNS[REVIEWED], reviewed)
    return out / COHORT


def _last_failures(out: Path) -> list[dict[str, str]]:
    if not (out / COHORT).exists():
        return []
    with (out / COHORT).open(newline="", encoding="utf-8", errors="replace") as table:
        return [row for row in csv.DictReader(table) if row["status"] == "failed"]


def _row(folder: ResultFolder, summary: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "slide": summary["slide"]["name"],
        "folder": folder.path.name,
        "status": "done",
        **summary["measurements"],
        "model": summary["model"] and summary["model"]["sha256"][:12],
        "notices": " ".join(summary["notices"]),
    }


def _manifest_row(folder: ResultFolder, summary: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "slide": folder.slide_path,
        "annotations": f"./{folder.path.name}/{REVIEWED_LABELS}",
        "patient": folder.patient,
        "mpp": summary["slide"]["mpp"],
        "review": summary["measurements"]["review"],
    }
