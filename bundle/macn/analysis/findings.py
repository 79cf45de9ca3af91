"""Everything that was found on one slide, before anybody reviewed it."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import shapely
from shapely import Geometry

from macn.analysis.cut_tracts import is_cut
from macn.analysis.ducts import measure_duct
from macn.analysis.order import ReadingOrder
from macn.analysis.pieces import Piece, find_pieces
from macn.annotations import ARTERY, DUCT, DUCTULE, IGNORE, OUTSIDE, REGION, TRACT, VEIN, Annotations, Shape
from macn.geometry import polygons_of
from macn.slides import Slide, find_specimen

CANDIDATE = "Candidate"
"""Below the threshold: offered for review, and not counted unless it is accepted."""
TRACT_CANDIDATE = "Tract candidate"
"""It would have counted as a tract had it held a duct. It is offered for review, so that no ductless tract is lost."""
DUCT_LIKE, TRACT_LIKE = (DUCT, DUCTULE, OUTSIDE, CANDIDATE), (TRACT, TRACT_CANDIDATE)
LEFT_OUT, COLLAGEN = "Not specimen", "Collagen"

_NAME_PREFIXES = {TRACT: "T", VEIN: "V", ARTERY: "A"}


@dataclass(frozen=True)
class Findings:
    """Outlines in level-0 pixels. Ducts are named 1, 2, ..., tracts T1, arteries A1 and veins V1.

    Attributes:
        tracts_sought, ducts_sought: whether an absence of their outlines means that there are none.
    """

    shapes: Sequence[Shape]
    pieces: Sequence[Piece]
    mpp: float
    tracts_sought: bool
    ducts_sought: bool = True
    no_collagen_reason: str | None = None

    def of(self, *labels: str) -> list[Shape]:
        return [shape for shape in self.shapes if shape.label in labels]

    @cached_property
    def tissue(self) -> Geometry:
        return shapely.MultiPolygon([part for piece in self.pieces for part in polygons_of(piece.outline)])


class FreeNames:
    """Gives out the names that are not taken yet."""

    def __init__(self, in_use: Iterable[str | None]) -> None:
        self._in_use = set(in_use)
        self._last: Counter[str] = Counter()

    def next_for(self, of_class: str) -> str:
        prefix = _NAME_PREFIXES.get(of_class, "")
        self._last[prefix] += 1
        while f"{prefix}{self._last[prefix]}" in self._in_use:
            self._last[prefix] += 1
        return f"{prefix}{self._last[prefix]}"


def gather_findings(slide: Slide, shapes: Sequence[Shape], tracts_sought: bool, ducts_sought: bool = True) -> Findings:
    """Name and measure `shapes`, from a model or a label file, and add the pieces of the specimen."""
    specimen = find_specimen(slide)
    by_class = {name: _of_class(shapes, name) for name in (*DUCT_LIKE, *TRACT_LIKE, ARTERY, VEIN, IGNORE, REGION)}
    ducts = [measure_duct(duct, slide.mpp) for name in DUCT_LIKE for duct in by_class[name]]
    pieces = find_pieces(slide, specimen.outline)
    along_the_cores = ReadingOrder(pieces, slide.mpp)
    tracts = [
        _measure_tract(by_class[name][index], slide)
        for name in TRACT_LIKE
        for index in along_the_cores.sorted([tract.geometry for tract in by_class[name]])
    ]
    veins = by_class[VEIN]
    known = {id(shape.geometry) for group in by_class.values() for shape in group}
    names = FreeNames(shape.name for shape in (*tracts, *veins))
    found = [
        *_named(tracts, TRACT, names),
        *_named(veins, VEIN, names),
        *_named([replace(duct, name=None) for duct in ducts], DUCT, names),
        *_named([replace(measure_duct(artery, slide.mpp), name=None) for artery in by_class[ARTERY]], ARTERY, names),
        *by_class[IGNORE],
        *by_class[REGION],
        *([] if specimen.left_out.is_empty else [Shape(LEFT_OUT, specimen.left_out)]),
        *(shape for shape in shapes if id(shape.geometry) not in known),
    ]
    return Findings(found, pieces, slide.mpp, tracts_sought, ducts_sought)


def _of_class(shapes: Sequence[Shape], name: str) -> list[Shape]:
    """Under the class's standard spelling, top to bottom."""
    wanted = set(map(id, Annotations(shapes).of(name)))
    chosen = [replace(shape, label=name) for shape in shapes if id(shape.geometry) in wanted]
    return sorted(chosen, key=lambda shape: shape.geometry.bounds[1::-1])


def _named(shapes: Sequence[Shape], of_class: str, names: FreeNames) -> list[Shape]:
    """A name from a label file stays, unless several outlines have it."""
    uses = Counter(shape.name for shape in shapes)
    return [s if s.name and uses[s.name] == 1 else replace(s, name=names.next_for(of_class)) for s in shapes]


def _measure_tract(tract: Shape, slide: Slide) -> Shape:
    measured = measure_duct(tract, slide.mpp)
    return replace(measured, measurements={**measured.measurements, "cut": int(is_cut(slide, tract.geometry))})
