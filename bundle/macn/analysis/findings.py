"""Everything that was found on one slide, before anybody reviewed it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import shapely
from shapely import Geometry

from macn.analysis.bridges import find_bridges
from macn.analysis.collagen import is_trichrome, measure_collagen
from macn.analysis.core_length import core_lengths_mm
from macn.analysis.ducts import measure_duct
from macn.annotations import ARTERY, DUCT, DUCTULE, IGNORE, REGION, TRACT, VEIN, Annotations, Shape
from macn.slides import Slide, find_tissue

CANDIDATE = "Candidate"
"""Below the threshold: offered for review, and not counted unless it is accepted."""
OUTSIDE = "Biliary profile outside tracts"
"""Listed apart, and not counted unless it is accepted."""
TRACT_CANDIDATE = "Tract candidate"
"""It would have counted as a tract had it held a duct. It is offered for review, so that no ductless tract is lost."""
DUCT_LIKE, TRACT_LIKE = (DUCT, DUCTULE, OUTSIDE, CANDIDATE), (TRACT, TRACT_CANDIDATE)
TISSUE, COLLAGEN, BRIDGE = "Tissue", "Collagen", "Bridge"
STAINS = ("auto", "trichrome", "other")

_NO_COLLAGEN = {
    "auto": "No blue or green fibres among red cells were seen, so this is not taken for a trichrome.",
    "other": "The stain was given as other than trichrome.",
}
# A tract is cut if this much of its outline runs within this distance of the tissue's edge.
_EDGE_SHARE, _EDGE_UM = 0.1, 20


@dataclass(frozen=True)
class Findings:
    """Outlines in level-0 pixels, and figures for the whole biopsy. Ducts are named 1, 2, ... and tracts T1, T2, ..."""

    shapes: Sequence[Shape]
    biopsy: Mapping[str, Any]
    mpp: float
    tracts_sought: bool

    def of(self, *labels: str) -> list[Shape]:
        return [shape for shape in self.shapes if shape.label in labels]


def gather_findings(slide: Slide, shapes: Sequence[Shape], tracts_sought: bool, stain: str = "auto") -> Findings:
    """Name and measure `shapes`, from a model or a label file, and add what the tissue itself shows."""
    tissue, mpp = find_tissue(slide, tight=True), slide.mpp
    by_class = {name: _of_class(shapes, name) for name in (*DUCT_LIKE, *TRACT_LIKE, ARTERY, VEIN, IGNORE, REGION)}
    ducts = [measure_duct(duct, mpp) for name in DUCT_LIKE for duct in by_class[name]]
    edge = tissue.boundary.buffer(_EDGE_UM / mpp, quad_segs=2)
    shapely.prepare(edge)
    tract_like = _named([_measure_tract(t, tissue, edge, mpp) for name in TRACT_LIKE for t in by_class[name]], "T")
    tracts, tract_candidates = tract_like[: len(by_class[TRACT])], tract_like[len(by_class[TRACT]) :]
    portal = shapely.union_all([tract.geometry for tract in tracts])
    sites = [*tracts, *_named([vein for vein in by_class[VEIN] if _may_be_central(vein, tissue, portal)], "V")]
    known = {id(shape.geometry) for group in by_class.values() for shape in group}
    found = [
        *_named(ducts, ""),
        *sites,
        *tract_candidates,
        *by_class[ARTERY],
        *by_class[IGNORE],
        *by_class[REGION],
        Shape(TISSUE, tissue),
    ]
    found += [shape for shape in shapes if id(shape.geometry) not in known]

    lengths = core_lengths_mm(tissue, mpp)
    biopsy = {
        "tissue_mm2": round(tissue.area * mpp**2 / 1e6, 3),
        "length_mm": None if lengths is None else round(sum(lengths), 2),
        "core_pieces": None if lengths is None else len(lengths),
        "collagen_percent": None,
        "no_collagen_reason": _NO_COLLAGEN.get(stain, "No tissue was found."),
    }
    if not tissue.is_empty and (stain == "trichrome" or (stain == "auto" and is_trichrome(slide, tissue))):
        collagen = measure_collagen(slide, tissue)
        biopsy |= {"collagen_percent": round(100 * collagen.fraction, 1), "no_collagen_reason": None}
        found.append(Shape(COLLAGEN, collagen.outline))
        found += [
            Shape(
                f"{BRIDGE}: {b.kind}", b.line.buffer(5 / mpp, quad_segs=1), name="-".join(str(e.name) for e in b.ends)
            )
            for b in find_bridges(collagen.outline, sites, mpp)
        ]
    return Findings(found, biopsy, mpp, tracts_sought)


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


def _measure_tract(tract: Shape, tissue: Geometry, edge: Geometry, mpp: float) -> Shape:
    line = tract.geometry.convex_hull.exterior
    points = shapely.line_interpolate_point(line, [i / 100 for i in range(100)], normalized=True)
    shapely.prepare(tissue)
    at_edge = shapely.intersects(edge, points) | ~shapely.intersects(tissue, points)
    measured = measure_duct(tract, mpp)
    return replace(measured, measurements={**measured.measurements, "cut": int(at_edge.mean() >= _EDGE_SHARE)})
