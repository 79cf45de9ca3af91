"""The table of all slides in an output folder."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from macn.errors import OutputError
from macn.files import write_csv
from macn.results.folder import ResultFolder

NAME = "cohort.csv"
_FIRST_COLUMNS = ["slide", "folder", "status"]


def check_cohort_table(out: Path) -> None:
    """Refuse, before any work is done, to replace a table that isn't ours."""
    path = out / NAME
    if path.exists() and not path.read_bytes().startswith(",".join(_FIRST_COLUMNS).encode()):
        raise OutputError(
            f"{path}: MACN didn't write this file, and would replace it. Rename it, or choose another --out."
        )


def write_cohort_table(out: Path, failures: Sequence[Mapping[str, Any]] = ()) -> Path:
    """A row for each finished slide in `out`, of this run or an earlier one, and for each of `failures`."""
    failed = {failure["folder"] for failure in failures}
    rows = [{**failure, "status": "failed"} for failure in failures]
    measured: dict[str, None] = {}
    for folder in map(ResultFolder, out.iterdir()):
        if folder.owner and folder.path.name not in failed and (summary := folder.summary):
            measured.update(dict.fromkeys(summary["measurements"]))
            rows.append(
                {
                    "slide": summary["slide"]["name"],
                    "folder": folder.path.name,
                    "status": "done",
                    **summary["measurements"],
                    "model": summary["model"]["sha256"][:12],
                    "notices": " ".join(summary["notices"]),
                }
            )
    rows.sort(key=lambda row: (row["slide"], row["folder"] or ""))
    write_csv(out / NAME, [*_FIRST_COLUMNS, *measured, "model", "notices", "error"], rows)
    return out / NAME
