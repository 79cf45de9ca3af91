"""A reviewer's decisions, laid over the findings.

A decision carries its own outline, so it keeps its meaning when the slide is segmented again by another model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import shapely
from shapely import Geometry, STRtree

from macn.analysis.ducts import measure_duct
from macn.analysis.findings import DUCT_LIKE, OUTSIDE, TRACT_LIKE, Findings
from macn.annotations import DUCT, DUCTULE, IGNORE, REGION, TRACT, Shape
from macn.geometry import merge

Kind = Literal["duct", "tract"]
VERDICTS = {"duct": ("accepted", "rejected", "ductule"), "tract": ("no duct", "rejected", "unsure")}

# Whoever judges an outline has also seen this much around it.
_SEEN_UM = 6


@dataclass(frozen=True)
class Decision:
    """`drawn` marks a duct that the reviewer added, whose outline is only a circle."""

    kind: Kind
    verdict: str
    shape: Shape
    drawn: bool = False
    time: str = ""


@dataclass(frozen=True)
class Item:
    """A duct, candidate or tract, with the verdict on it if there is one."""

    kind: Kind
    shape: Shape
    verdict: str | None = None
    drawn: bool = False

    @property
    def name(self) -> str:
        return str(self.shape.name)

    @property
    def is_duct(self) -> bool:
        """Whether it counts as a bile duct. Ductules don't."""
        return self.kind == "duct" and (self.verdict == "accepted" if self.verdict else self.shape.label == DUCT)

    @property
    def is_ductule(self) -> bool:
        return self.verdict == "ductule" if self.verdict else self.shape.label == DUCTULE

    @property
    def is_outside_tracts(self) -> bool:
        """Whether it is a biliary profile that is listed apart. A verdict ends that."""
        return self.verdict is None and self.shape.label == OUTSIDE

    @property
    def is_epithelium(self) -> bool:
        return self.is_duct or self.is_ductule or self.is_outside_tracts

    @property
    def is_tract(self) -> bool:
        """Whether it counts as a portal tract. A candidate does once a reviewer has let it stand."""
        return self.kind == "tract" and (self.verdict != "rejected" if self.verdict else self.shape.label == TRACT)


def apply_decisions(findings: Findings, decisions: Sequence[Decision], kind: Kind) -> list[Item]:
    """The last decision on an outline holds. It takes the place of a finding that is mostly the same area.

    Decisions on different outlines give the same result in any order.
    """
    found = findings.of(*DUCT_LIKE) if kind == "duct" else findings.of(*TRACT_LIKE)
    latest = {decision.shape.geometry.wkb: decision for decision in decisions if decision.kind == kind}
    numbers = {outline: number for number, outline in enumerate(latest, 1)}
    items: dict[int | bytes, Item] = {}
    for index, shape in enumerate(found):
        exact = latest.pop(shape.geometry.wkb, None)
        items[index] = Item(kind, shape, exact.verdict, exact.drawn) if exact else Item(kind, shape)

    tree = STRtree([shape.geometry for shape in found])
    for outline, decision in sorted(latest.items()):
        near = [index for index in sorted(tree.query(decision.shape.geometry).tolist()) if index in items]
        same = [index for index in near if not items[index].verdict and _same(decision, found[index].geometry)]
        # Its figures in µm are derived anew, as the slide's scale may have been corrected since.
        shape = replace(measure_duct(decision.shape, findings.mpp), name=f"R{kind[0].upper()}{numbers[outline]}")
        if same:
            shape = replace(shape, name=found[same[0]].name)
        items[same[0] if same else outline] = Item(kind, shape, decision.verdict, decision.drawn)
        for index in same[1:]:
            del items[index]
    return list(items.values())


def _same(decision: Decision, found: Geometry) -> bool:
    """A verdict against something must cover half of a finding to remove it; a duct only has to lie in it."""
    decided = decision.shape.geometry
    is_epithelium = decision.verdict in ("accepted", "ductule")
    return decided.intersection(found).area > (min(decided.area, found.area) if is_epithelium else found.area) / 2


def training_labels(items: Sequence[Item], findings: Findings) -> list[Shape]:
    """Labels in which only what was reviewed counts."""
    rim = _SEEN_UM / findings.mpp
    seen, labels = [], [Shape(IGNORE, shape.geometry) for shape in findings.of(IGNORE)]
    for item in items:
        geometry = item.shape.geometry
        if item.kind == "tract":
            seen += [geometry] if item.verdict == "no duct" else []
        elif item.verdict is None:
            labels.append(Shape(IGNORE, geometry.buffer(rim / 2, quad_segs=2)))
        else:
            seen.append(geometry if item.drawn else geometry.buffer(rim, quad_segs=2))
            labels += [Shape(DUCT if item.is_duct else DUCTULE, geometry)] if item.is_epithelium else []
            # A circle says nothing of where the duct really ends.
            labels += [Shape(IGNORE, geometry.buffer(rim, quad_segs=2))] if item.drawn else []
    regions = merge(shapely.simplify(seen, 0.5)) if seen else []
    return [*(Shape(REGION, region) for region in regions), *labels] if regions else []
