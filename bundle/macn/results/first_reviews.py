"""Reviews of format version 1, which had a verdict for each outline, as corrections."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import shapely

from macn.analysis.assessment import assess
from macn.analysis.corrections import BILIARY, Correction, Reading
from macn.analysis.findings import Findings
from macn.annotations import DUCT, DUCTULE, TRACT
from macn.results.stored import decode_shape


def reading_from_version_1(decisions: Sequence[dict[str, Any]], findings: Findings | None) -> Reading:
    """Verdicts on tracts come first, as an accepted duct stood in a tract whatever was said of that."""
    numbered = sorted(enumerate(decisions, 1), key=lambda pair: pair[1]["kind"] != "tract")
    latest = {decision["shape"]["geometry"]: number for number, decision in numbered}
    history = [
        replace(
            _correction(decision),
            when=decision["time"],
            id=f"decision-{number}",
            withdrawn=None if latest[decision["shape"]["geometry"]] == number else "decided again",
        )
        for number, decision in numbered
    ]
    return Reading([*history, *_settled_by_their_ducts(Reading(history), findings)] if findings else history)


def _correction(decision: dict[str, Any]) -> Correction:
    shape, verdict = decode_shape(decision["shape"]), decision["verdict"]
    facts = {**shape.measurements, **({"rough": 1} if decision["drawn"] else {})}
    biliary, tract = dict.fromkeys(BILIARY, shape.geometry), {TRACT: shape.geometry}
    match decision["kind"], verdict:
        case "duct", "accepted" | "ductule":
            label = DUCT if verdict == "accepted" else DUCTULE
            return Correction(biliary, [replace(shape, label=label, measurements=facts)], "confirm")
        case "duct" | "tract" as kind, "rejected":
            return Correction(biliary if kind == "duct" else tract, [], "delete")
        case "tract", "no duct":
            return Correction(tract | biliary, [replace(shape, label=TRACT)], "confirm")
        case "tract", "unsure":
            return Correction(tract, [replace(shape, label=TRACT, measurements={**facts, "unsure": 1})], "can't tell")
    raise ValueError(f"unknown verdict '{verdict}'")


def _settled_by_their_ducts(reading: Reading, findings: Findings) -> list[Correction]:
    """A tract needed no verdict of its own once a duct in it was accepted and nothing in it was left undecided."""
    settled = []
    for section in assess(findings, reading, with_bridges=False).sections:
        for tract in section.tracts:
            biliary = [member for member in tract.members if member.is_biliary]
            if tract.ducts and not tract.is_settled and all(member.by_person for member in biliary):
                objects = [replace(tract.item.shape, label=TRACT), *(member.shape for member in biliary)]
                area = shapely.union_all([shape.geometry for shape in objects])
                looked = {TRACT: tract.item.shape.geometry, **dict.fromkeys(BILIARY, area)}
                settled.append(Correction(looked, objects, "confirm", id=f"tract-{tract.item.name}", is_inferred=True))
    return settled
