"""From findings and decisions to what a pathologist counts."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.findings import BRIDGE, Findings
from macn.analysis.review import Decision, Item, apply_decisions
from macn.annotations import ARTERY, IGNORE, REGION, VEIN, Shape

# Guido and Rugge, doi:10.1055/s-2004-823103.
ADEQUATE_MM, ADEQUATE_TRACTS = 20, 11
NEAR_TRACT_UM = 20
_SURE_OF_TRACT = 0.7


@dataclass(frozen=True)
class Tract:
    """`state` is `duct`, `none` or `indeterminate`; `reason` says why it is the last."""

    item: Item
    ducts: list[Item]
    state: str
    reason: str | None


@dataclass(frozen=True)
class Assessment:
    """`items` are all that can be reviewed, rejected ones included. `tract_of` goes from a duct's name to a tract's."""

    items: list[Item]
    tracts: list[Tract]
    tract_of: dict[str, str]
    bridges: list[Shape]
    measurements: dict[str, Any]
    statement: str

    @property
    def ducts(self) -> list[Item]:
        return [item for item in self.items if item.is_duct]

    def queue(self) -> list[Item]:
        """What to review: candidates, the most doubtful first, then the tracts in which no duct stands."""
        ducts = [item for item in self.items if item.kind == "duct"]
        ducts.sort(key=lambda item: abs(item.shape.measurements.get("confidence", 1) - 0.5))
        with_duct = {tract.item.name for tract in self.tracts if tract.state == "duct" and not tract.item.verdict}
        return [*ducts, *(item for item in self.items if item.kind == "tract" and item.name not in with_duct)]


def assess(findings: Findings, decisions: Sequence[Decision] = ()) -> Assessment:
    ducts, tract_items = (apply_decisions(findings, decisions, kind) for kind in ("duct", "tract"))
    # A duct that a reviewer has accepted settles that its candidate is a tract.
    holders = set(_tract_names([d for d in ducts if d.verdict == "accepted"], tract_items, findings.mpp).values())
    standing = [item for item in tract_items if item.is_tract or (item.verdict is None and item.name in holders)]
    tract_of = _tract_names(ducts, standing, findings.mpp)
    members: dict[str, list[Item]] = {item.name: [] for item in standing}
    for duct in ducts:
        if duct.name in tract_of:
            members[tract_of[duct.name]].append(duct)
    ignored = STRtree([shape.geometry for shape in findings.of(IGNORE)])
    searched = shapely.union_all([shape.geometry for shape in findings.of(REGION)])
    tracts = [_judge(item, members[item.name], ignored, searched) for item in standing]
    names = {*members, *(shape.name for shape in findings.of(VEIN))}
    bridges = [s for s in findings.shapes if s.label.startswith(f"{BRIDGE}:") and names >= set(str(s.name).split("-"))]
    tract_candidates = sum(item.verdict is None and item.name not in members for item in tract_items)
    measurements = _measurements(findings, ducts, tracts, tract_candidates, bridges, bool(decisions))
    return Assessment([*ducts, *tract_items], tracts, tract_of, bridges, measurements, _statement(measurements))


def nearest_tracts(points: np.ndarray, tracts: Sequence[Geometry] | np.ndarray, mpp: float) -> dict[int, int]:
    """For each point that lies in or beside a tract, by its index, the index of that tract."""
    if not len(points) or not len(tracts):
        return {}
    pairs = STRtree(tracts).query_nearest(points, max_distance=NEAR_TRACT_UM / mpp, all_matches=False)
    return dict(pairs.T.tolist())


def _tract_names(ducts: Sequence[Item], tracts: Sequence[Item], mpp: float) -> dict[str, str]:
    middles = np.array([[duct.shape.measurements[key] / mpp for key in ("x_um", "y_um")] for duct in ducts])
    nearest = nearest_tracts(shapely.points(middles.reshape(-1, 2)), [tract.shape.geometry for tract in tracts], mpp)
    return {ducts[duct].name: tracts[tract].name for duct, tract in nearest.items()}


def _judge(tract: Item, members: list[Item], ignored: STRtree, searched: shapely.Geometry) -> Tract:
    if ducts := [member for member in members if member.is_duct]:
        return Tract(tract, ducts, "duct", None)
    geometry, measured, unchecked = tract.shape.geometry, tract.shape.measurements, tract.verdict is None
    doubts = {
        "cut by the tissue's edge": measured["cut"],
        "the reviewer is unsure": tract.verdict == "unsure",
        "under Ignore*": len(ignored.query(geometry, predicate="intersects")),
        "has a doubtful candidate": unchecked and any(member.verdict is None for member in members),
        "may not be a tract": unchecked and measured.get("confidence", 1) < _SURE_OF_TRACT,
        "not fully labelled": unchecked and searched and geometry.difference(searched).area > 0.05 * geometry.area,
    }
    reason = next((reason for reason, holds in doubts.items() if holds), None)
    return Tract(tract, [], "indeterminate" if reason else "none", reason)


def _measurements(
    findings: Findings,
    candidates: Sequence[Item],
    tracts: Sequence[Tract],
    tract_candidates: int,
    bridges: Sequence[Shape],
    begun: bool,
) -> dict[str, Any]:
    ducts = [item for item in candidates if item.is_duct]
    states, kinds = Counter(tract.state for tract in tracts), Counter(shape.label for shape in bridges)
    judged, length = states["duct"] + states["none"], findings.biopsy["length_mm"]
    complete = sum(not tract.item.shape.measurements["cut"] for tract in tracts)
    open_ducts = sum(item.verdict is None for item in candidates)
    open_tracts = tract_candidates + sum(tract.state == "none" and tract.item.verdict is None for tract in tracts)
    # A false duct hides a loss, as a missed one feigns it.
    confirmed = all(any(duct.verdict for duct in tract.ducts) for tract in tracts if tract.ducts)
    lost = states["none"] > judged / 2
    of_tracts = {
        "tracts": len(tracts),
        "complete_tracts": complete,
        "adequate": None if length is None else length >= ADEQUATE_MM and complete >= ADEQUATE_TRACTS,
        "tracts_with_duct": states["duct"],
        "tracts_without_duct": states["none"],
        "tracts_indeterminate": states["indeterminate"],
        "share_with_duct": round(states["duct"] / judged, 3) if judged else None,
        "ducts_per_tract": round(sum(len(tract.ducts) for tract in tracts) / judged, 2) if judged else None,
        "ductless_tracts_to_review": open_tracts,
        "duct_loss": lost if judged and not open_tracts and (lost or confirmed) else None,
    }
    bridged = findings.tracts_sought and findings.biopsy["collagen_percent"] is not None
    veins = len(findings.of(VEIN)) or None
    return {
        "review": "unreviewed" if not begun else "partly reviewed" if open_ducts or open_tracts else "reviewed",
        "ducts": len(ducts),
        "ductules": sum(item.is_ductule for item in candidates),
        "profiles_outside_tracts": sum(item.is_outside_tracts for item in candidates),
        "duct_area_um2": round(sum(duct.shape.measurements["area_um2"] for duct in ducts), 1),
        "candidates_to_review": open_ducts,
        **(of_tracts if findings.tracts_sought or tracts else dict.fromkeys(of_tracts)),
        "central_veins": veins,
        "arteries": len(findings.of(ARTERY)) or None,
        **findings.biopsy,
        "portal_portal_bridges": kinds[f"{BRIDGE}: portal-portal"] if bridged else None,
        "portal_central_bridges": kinds[f"{BRIDGE}: portal-central"] if bridged and veins else None,
    }


def _statement(measured: dict[str, Any]) -> str:
    if measured["tracts"] is None:
        return "Duct loss can't be assessed: the model has no portal tract class, and no outlines were given."
    without, judged = measured["tracts_without_duct"], measured["tracts_with_duct"] + measured["tracts_without_duct"]
    if not judged:
        return "Duct loss can't be assessed: there is no portal tract that can be judged."
    if measured["duct_loss"] is None:
        return "Duct loss is not assessed before review, because a missed duct looks like a lost one."
    verdict = "more than half, the usual criterion for duct loss" if measured["duct_loss"] else "not more than half"
    few = " These are few tracts to judge by." if judged < ADEQUATE_TRACTS else ""
    left_out = f"{measured['tracts_indeterminate']} indeterminate left out"
    return f"After review, {without} of {judged} portal tracts have no duct ({left_out}): {verdict}.{few}"
