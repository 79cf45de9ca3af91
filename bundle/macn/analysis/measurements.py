"""The figures of one section, as `summary.json` and the tables name them."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from macn.analysis.bridges import Bridge
from macn.analysis.duct_loss import Answer, Grade, Tally, settled_grade, statement, tally_of
from macn.analysis.findings import Findings
from macn.analysis.items import Item
from macn.analysis.pieces import Piece
from macn.analysis.tracts import Tract
from macn.annotations import ARTERY, DUCT, DUCTULE, OUTSIDE, VEIN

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
    tracts_to_review: int | None = None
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
    """What lies on one serial section."""

    number: int
    pieces: list[Piece]
    items: list[Item]
    tracts: list[Tract]
    bridges: list[Bridge]

    @property
    def standing(self) -> list[Tract]:
        """The tracts without the candidates."""
        return [tract for tract in self.tracts if tract.answer is not Answer.NOT_A_TRACT]

    @property
    def lone_ducts(self) -> list[Item]:
        """The ducts that are counted and lie in no tract, as all do if tracts were not sought."""
        in_tracts = {member.name for tract in self.standing for member in tract.members}
        return [item for item in self.items if item.label == DUCT and item.name not in in_tracts]

    @property
    def waiting(self) -> list[Item]:
        """What a reviewer has yet to confirm or reject."""
        tracts = [tract.item for tract in self.tracts if not tract.is_settled]
        return tracts + [duct for duct in self.lone_ducts if not duct.by_person]

    @property
    def tally(self) -> Tally:
        return tally_of([(replace(t.question, has_artery=t.has_artery), t.answer) for t in self.tracts])

    @property
    def grade(self) -> Grade | None:
        return settled_grade([tract.question for tract in self.tracts])

    def statement(self, findings: Findings) -> str:
        if not (findings.tracts_sought or self.tracts):
            return _NO_TRACTS
        return statement(self.grade, self.tally, all(len(tract.question.answers) == 1 for tract in self.tracts))


def measure(section: Section, findings: Findings, sections: int, is_begun: bool) -> Measurements:
    """`sections` is how many the slide has, and `is_begun` whether this one has any correction."""
    pieces, labels = section.pieces, Counter(item.label for item in section.items)
    lengths = [piece.length_mm for piece in pieces if piece.length_mm is not None]
    is_a_biopsy = len(lengths) == len(pieces)
    bridges = Counter(bridge.kind for bridge in section.bridges)
    collagen = _collagen_percent(pieces)
    has_bridges = findings.tracts_sought and collagen is not None
    in_open_tracts = [member for tract in section.tracts if not tract.is_settled for member in tract.members]
    undecided = {item.name for item in (*in_open_tracts, *section.lone_ducts) if item.is_biliary and not item.by_person}
    measured = Measurements(
        review="unreviewed" if not is_begun else "partly reviewed" if section.waiting else "reviewed",
        ducts=labels[DUCT],
        ductules=labels[DUCTULE],
        profiles_outside_tracts=labels[OUTSIDE],
        duct_area_um2=round(
            sum(item.shape.measurements["area_um2"] for item in section.items if item.label == DUCT), 1
        ),
        candidates_to_review=len(undecided),
        central_veins=labels[VEIN] or None,
        arteries=labels[ARTERY] or None,
        section=section.number,
        sections=sections,
        tissue_mm2=round(sum(piece.area_mm2 for piece in pieces), 3),
        length_mm=round(sum(lengths), 2) if is_a_biopsy else None,
        core_pieces=sum(piece.cores for piece in pieces) if is_a_biopsy else None,
        collagen_percent=collagen,
        no_collagen_reason=findings.no_collagen_reason,
        portal_portal_bridges=bridges["portal-portal"] if has_bridges else None,
        portal_central_bridges=bridges["portal-central"] if has_bridges and labels[VEIN] else None,
    )
    if not (findings.tracts_sought or section.tracts):
        return measured
    return _with_tracts(measured, section, arteries_known=bool(findings.of(ARTERY) or labels[ARTERY]))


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
        ductless_tracts_to_review=sum(not tract.is_settled and not tract.ducts for tract in section.tracts),
        tracts_to_review=sum(not tract.is_settled for tract in section.tracts),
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


def adequacy(length_mm: float | None, complete_tracts: int | None) -> str | None:
    """In words, with each criterion that fails."""
    if length_mm is None or complete_tracts is None:
        return None
    faults = []
    if length_mm < ADEQUATE_MM:
        faults.append(f"too short ({length_mm:.1f} mm, where {ADEQUATE_MM} are wanted)")
    if complete_tracts < ADEQUATE_TRACTS:
        faults.append(f"too few complete portal tracts ({complete_tracts}, where {ADEQUATE_TRACTS} are wanted)")
    if faults:
        return f"Not adequate: {' and '.join(faults)}."
    return f"Adequate: {length_mm:.1f} mm long, with {complete_tracts} complete portal tracts."


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    middle = (count + _Z_95**2 / 2) / (total + _Z_95**2)
    half_width = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4) / (total + _Z_95**2)
    return max(0.0, middle - half_width), min(1.0, middle + half_width)


def _collagen_percent(pieces: Sequence[Piece]) -> float | None:
    measured = [(p.collagen_share, p.area_mm2 - p.inked_mm2) for p in pieces if p.collagen_share is not None]
    total_mm2 = sum(area for _, area in measured)
    return round(100 * sum(share * area for share, area in measured) / total_mm2, 1) if total_mm2 > 0 else None
