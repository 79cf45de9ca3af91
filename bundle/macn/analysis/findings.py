"""Everything that was found on one slide, before anybody reviewed it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import shapely
from shapely import Geometry

from macn.analysis.cut_tracts import is_cut
from macn.analysis.ducts import measure_duct
from macn.analysis.pieces import Piece, find_pieces
from macn.annotations import ARTERY, DUCT, DUCTULE, IGNORE, REGION, TRACT, VEIN, Annotations, Shape
from macn.geometry import polygons_of
from macn.slides import Slide, Specimen, find_specimen

CANDIDATE = "Candidate"
"""Below the threshold: offered for review, and not counted unless it is accepted."""
OUTSIDE = "Biliary profile outside tracts"
"""Listed apart, and not counted unless it is accepted."""
TRACT_CANDIDATE = "Tract candidate"
"""It would have counted as a tract had it held a duct. It is offered for review, so that no ductless tract is lost."""
DUCT_LIKE, TRACT_LIKE = (DUCT, DUCTULE, OUTSIDE, CANDIDATE), (TRACT, TRACT_CANDIDATE)
LEFT_OUT, COLLAGEN, BRIDGE = "Not specimen", "Collagen", "Bridge"


@dataclass(frozen=True)
class Findings:
    """Outlines in level-0 pixels. Ducts are named 1, 2, ... and tracts T1, T2, ...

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

    @property
    def tissue(self) -> Geometry:
        return shapely.MultiPolygon([part for piece in self.pieces for part in polygons_of(piece.outline)])


def gather_findings(slide: Slide, shapes: Sequence[Shape], tracts_sought: bool, ducts_sought: bool = True) -> Findings:
    """Name and measure `shapes`, from a model or a label file, and add the pieces of the specimen."""
    specimen = find_specimen(slide)
    by_class = {name: _of_class(shapes, name) for name in (*DUCT_LIKE, *TRACT_LIKE, ARTERY, VEIN, IGNORE, REGION)}
    ducts = [measure_duct(duct, slide.mpp) for name in DUCT_LIKE for duct in by_class[name]]
    tracts = [_measure_tract(tract, slide, specimen) for name in TRACT_LIKE for tract in by_class[name]]
    portal = shapely.union_all([tract.geometry for tract in by_class[TRACT]])
    veins = [vein for vein in by_class[VEIN] if _may_be_central(vein, specimen.outline, portal)]
    known = {id(shape.geometry) for group in by_class.values() for shape in group}
    found = [
        *_named(ducts, ""),
        *_named(tracts, "T"),
        *_named(veins, "V"),
        *by_class[ARTERY],
        *by_class[IGNORE],
        *by_class[REGION],
        *([] if specimen.left_out.is_empty else [Shape(LEFT_OUT, specimen.left_out)]),
        *(shape for shape in shapes if id(shape.geometry) not in known),
    ]
    return Findings(found, find_pieces(slide, specimen.outline), slide.mpp, tracts_sought, ducts_sought)


def _of_class(shapes: Sequence[Shape], name: str) -> list[Shape]:
    """Under the class's standard spelling, top to bottom."""
    wanted = set(map(id, Annotations(shapes).of(name)))
    chosen = [replace(shape, label=name) for shape in shapes if id(shape.geometry) in wanted]
    return sorted(chosen, key=lambda shape: shape.geometry.bounds[1::-1])


def _named(shapes: Sequence[Shape], prefix: str) -> list[Shape]:
    return [replace(shape, name=f"{prefix}{number}") for number, shape in enumerate(shapes, 1)]


def _may_be_central(vein: Shape, tissue: Geometry, portal: Geometry) -> bool:
    """To a model, glass and a portal vein look like the inside of a central one. A person's outline stands."""
    if "confidence" not in vein.measurements:
        return True
    return vein.geometry.intersection(tissue).difference(portal).area > vein.geometry.area / 2


def _measure_tract(tract: Shape, slide: Slide, specimen: Specimen) -> Shape:
    measured = measure_duct(tract, slide.mpp)
    return replace(
        measured, measurements={**measured.measurements, "cut": int(is_cut(slide, specimen, tract.geometry))}
    )
