"""The cohort as the page sees it: the worklist, and the agreement of two readers."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from macn.analysis.agreement import Agreement, agreement
from macn.analysis.assessment import assess
from macn.report.cohort import worklist
from macn.results import CorrectionStore, load_findings
from macn.results.cohort import CohortCase


def listed_cases(cases: Sequence[CohortCase], is_second: bool) -> list[dict[str, Any]]:
    """A second reader is told nothing that comes from the first reading, not even by the order of the cases."""
    if not is_second:
        return worklist([{**case.row, "notices": case.summary.get("notices", [])} for case in cases])
    listed = []
    for case in cases:
        reading = CorrectionStore(case.folder, is_second=True).load()
        row = {
            key: value for key, value in case.row.items() if key in ("slide", "folder", "status", "error", "patient")
        }
        review = "partly reviewed" if reading.corrections else "unreviewed"
        listed.append({**row, "review": review, "signed_by": reading.sign_off and reading.sign_off.who, "notices": []})
    return listed


def readers_agreement(cases: Sequence[CohortCase]) -> dict[str, Any]:
    """Of the cases that both readers have signed off."""
    rows, agreements = [], []
    for case in cases:
        second = CorrectionStore(case.folder, is_second=True).load()
        if not second.sign_off or not (first := CorrectionStore(case.folder).load()).sign_off:
            continue
        if not (stored := load_findings(case.folder)):
            continue
        assessments = [assess(stored[0], reading, with_bridges=False) for reading in (first, second)]
        agreements.append(agreement(*assessments))
        readings = [
            {
                "who": signed.who,
                "ducts": each.measurements.ducts,
                "tracts": each.measurements.tracts,
                "grade": each.headline.grade and each.headline.grade.value,
            }
            for signed, each in zip((first.sign_off, second.sign_off), assessments, strict=True)
        ]
        rows.append({"slide": case.row["slide"], "readings": readings, **_described(agreements[-1])})
    return {"cases": rows, "pooled": _described(Agreement.pooled(agreements))}


def _described(counts: Agreement) -> dict[str, Any]:
    return {**asdict(counts), "judged": counts.judged, "share": counts.share, "kappa": counts.kappa}
