"""A cohort at a glance: the order of its cases, its patients, and the figure of their shares of tracts with a duct."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from macn.analysis.measurements import adequacy, wilson_interval
from macn.report.page import render

Row = Mapping[str, Any]

PATIENT_COLUMNS = ["patient", "cases", "signed_off", "ducts", "tracts", "complete_tracts"]
PATIENT_COLUMNS += ["tracts_with_duct", "tracts_without_duct", "share_with_duct"]
PATIENT_COLUMNS += ["share_with_duct_low", "share_with_duct_high"]
_MIN_TRACTS_TO_SUSPECT = 3


def worklist(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """The rows of `cohort.csv` with what a list of cases shows, those with stated or suspected loss first."""
    cases = [
        {**row, "loss": _loss(row), "adequacy": adequacy(row.get("length_mm"), row.get("complete_tracts"))}
        for row in rows
    ]
    urgency = {"ductopenia": 0, "duct loss": 0, "suspected": 1}
    return sorted(cases, key=lambda case: (urgency.get(case["loss"], 2), -_ductless_share(case), case["slide"]))


def _loss(row: Row) -> str | None:
    if row.get("duct_loss") is not None:
        return "ductopenia" if row.get("ductopenia") else "duct loss" if row["duct_loss"] else "no loss"
    if row.get("review") == "reviewed":
        return "too few tracts" if row.get("tracts") is not None else None
    has_enough = (row.get("complete_tracts") or 0) >= _MIN_TRACTS_TO_SUSPECT
    return "suspected" if has_enough and _ductless_share(row) > 0.2 else None


def _ductless_share(row: Row) -> float:
    """Of all complete tracts, those that can't be judged yet among them."""
    complete = row.get("complete_tracts")
    return max(1 - row["tracts_with_duct"] / complete, 0) if complete else 0.0


def patient_rows(rows: Sequence[Row]) -> list[dict[str, Any]]:
    """The cases of each patient, pooled. A slide that names no patient is one of its own."""
    by_patient: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        if row["status"] == "done":
            by_patient[(row.get("patient") or f"\0{row['folder']}").casefold()].append(row)
    patients = []
    for cases in by_patient.values():
        patient = {"patient": cases[0].get("patient") or cases[0]["slide"], "cases": len(cases)}
        patient["signed_off"] = sum(bool(case.get("signed_by")) for case in cases)
        for name in ("ducts", "tracts", "complete_tracts", "tracts_with_duct", "tracts_without_duct"):
            patient[name] = sum(case[name] or 0 for case in cases)
        if judged := patient["tracts_with_duct"] + patient["tracts_without_duct"]:
            share, (low, high) = (
                patient["tracts_with_duct"] / judged,
                wilson_interval(patient["tracts_with_duct"], judged),
            )
            patient |= dict(zip(PATIENT_COLUMNS[-3:], (round(value, 3) for value in (share, low, high)), strict=True))
        patients.append(patient)
    return sorted(patients, key=lambda patient: str(patient["patient"]))


def share_figure(rows: Sequence[Row]) -> str:
    """An SVG with a line for each case that has a share, the lowest first."""
    measured = [row for row in rows if row.get("share_with_duct_low") is not None]
    return render("shares.svg", cases=sorted(measured, key=lambda row: (row["share_with_duct"], row["slide"])))


def index_html(rows: Sequence[Row]) -> str:
    return render("index.html", cases=worklist(rows))
