"""The figures of one section, as `summary.json` and the tables name them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from macn.analysis.duct_loss import Answer, Grade, Tally, settled_grade, statement, tally_of
from macn.analysis.findings import BRIDGE, Findings
from macn.analysis.pieces import Piece
from macn.analysis.review import Item
from macn.analysis.tracts import Tract
from macn.annotations import ARTERY, VEIN, Shape

# Guido and Rugge, doi:10.1055/s-2004-823103.
ADEQUATE_MM, ADEQUATE_TRACTS = 20, 11

_NO_TRACTS = "Duct loss can't be assessed: the model has no portal tract class, and no outlines were given."
_Z_95 = 1.96


@dataclass(frozen=True, kw_only=True)
class Measurements:
    """docs/report.md defines each. What can't be known is None."""

    review: str
    ducts: int
    ductules: int
    profiles_outside_tracts: int
    duct_area_um2: float
    candidates_to_review: int
    tracts: int | None = None
    complete_tracts: int | None = None
    adequate: bool | None = None
    tracts_with_duct: int | None = None
    tracts_without_duct: int | None = None
    tracts_indeterminate: int | None = None
    share_with_duct: float | None = None
    share_with_duct_low: float | None = None
    share_with_duct_high: float | None = None
    ducts_per_tract: float | None = None
    tracts_with_unpaired_artery: int | None = None
    ductless_tracts_to_review: int | None = None
    duct_loss: bool | None = None
    ductopenia: bool | None = None
    central_veins: int | None
    arteries: int | None
    section: int
    sections: int
    tissue_mm2: float
    length_mm: float | None
    core_pieces: int | None
    collagen_percent: float | None
    no_collagen_reason: str | None
    portal_portal_bridges: int | None
    portal_central_bridges: int | None


@dataclass(frozen=True)
class Section:
    """What lies on one serial section. `profiles` are its ducts, ductules and candidates; `others` the rest."""

    number: int
    pieces: list[Piece]
    profiles: list[Item]
    tracts: list[Tract]
    others: list[Shape]

    @property
    def standing(self) -> list[Tract]:
        """Without the candidates that don't count."""
        return [tract for tract in self.tracts if tract.answer is not Answer.NOT_A_TRACT]

    @property
    def tally(self) -> Tally:
        return tally_of([(tract.question, tract.answer) for tract in self.tracts])

    @property
    def grade(self) -> Grade | None:
        return settled_grade([tract.question for tract in self.tracts])

    def statement(self, findings: Findings) -> str:
        if not (findings.tracts_sought or self.tracts):
            return _NO_TRACTS
        return statement(self.grade, self.tally, all(len(tract.question.answers) == 1 for tract in self.tracts))


def measure(section: Section, findings: Findings, sections: int, is_begun: bool) -> Measurements:
    """`sections` is how many the slide has, and `is_begun` whether this one has any verdict."""
    profiles, pieces = section.profiles, section.pieces
    ducts = [item for item in profiles if item.is_duct]
    open_profiles = sum(item.verdict is None for item in profiles)
    is_open = open_profiles or any(tract.is_open for tract in section.tracts)
    lengths = [piece.length_mm for piece in pieces if piece.length_mm is not None]
    is_a_biopsy = len(lengths) == len(pieces)
    others = Counter(shape.label for shape in section.others)
    collagen = _collagen_percent(pieces)
    has_bridges = findings.tracts_sought and collagen is not None
    measured = Measurements(
        review="unreviewed" if not is_begun else "partly reviewed" if is_open else "reviewed",
        ducts=len(ducts),
        ductules=sum(item.is_ductule for item in profiles),
        profiles_outside_tracts=sum(item.is_outside_tracts for item in profiles),
        duct_area_um2=round(sum(duct.shape.measurements["area_um2"] for duct in ducts), 1),
        candidates_to_review=open_profiles,
        central_veins=others[VEIN] or None,
        arteries=others[ARTERY] or None,
        section=section.number,
        sections=sections,
        tissue_mm2=round(sum(piece.area_mm2 for piece in pieces), 3),
        length_mm=round(sum(lengths), 2) if is_a_biopsy else None,
        core_pieces=sum(piece.cores for piece in pieces) if is_a_biopsy else None,
        collagen_percent=collagen,
        no_collagen_reason=findings.no_collagen_reason,
        portal_portal_bridges=others[f"{BRIDGE}: portal-portal"] if has_bridges else None,
        portal_central_bridges=others[f"{BRIDGE}: portal-central"] if has_bridges and others[VEIN] else None,
    )
    if not (findings.tracts_sought or section.tracts):
        return measured
    return _with_tracts(measured, section, arteries_known=bool(findings.of(ARTERY)))


def _with_tracts(measured: Measurements, section: Section, arteries_known: bool) -> Measurements:
    tally, grade, length_mm = section.tally, section.grade, measured.length_mm
    complete = [tract for tract in section.standing if tract.is_complete]
    is_stated = grade not in (None, Grade.TOO_FEW_TRACTS)
    measured = replace(
        measured,
        tracts=tally.tracts,
        complete_tracts=len(complete),
        adequate=None if length_mm is None else length_mm >= ADEQUATE_MM and len(complete) >= ADEQUATE_TRACTS,
        tracts_with_duct=tally.with_duct,
        tracts_without_duct=tally.without_duct,
        tracts_indeterminate=tally.tracts - tally.judged,
        tracts_with_unpaired_artery=tally.with_unpaired_artery if arteries_known else None,
        ductless_tracts_to_review=sum(tract.is_open for tract in section.tracts),
        duct_loss=grade is not Grade.NO_LOSS if is_stated else None,
        ductopenia=grade is Grade.DUCTOPENIA if is_stated else None,
    )
    if not tally.judged:
        return measured
    low, high = wilson_interval(tally.with_duct, tally.judged)
    return replace(
        measured,
        share_with_duct=round(tally.with_duct / tally.judged, 3),
        share_with_duct_low=round(low, 3),
        share_with_duct_high=round(high, 3),
        ducts_per_tract=round(sum(len(tract.ducts) for tract in complete) / tally.judged, 2),
    )


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    middle = (count + _Z_95**2 / 2) / (total + _Z_95**2)
    half_width = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    return max(0.0, middle - half_width), min(1.0, middle + half_width)


def _collagen_percent(pieces: Sequence[Piece]) -> float | None:
    measured = [(p.collagen_share, p.area_mm2 - p.inked_mm2) for p in pieces if p.collagen_share is not None]
    total_mm2 = sum(area for _, area in measured)
    return round(100 * sum(share * area for share, area in measured) / total_mm2, 1) if total_mm2 > 0 else None
