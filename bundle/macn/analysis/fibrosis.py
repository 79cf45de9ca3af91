"""Adding collagen to a slide's findings."""

from dataclasses import replace

import shapely

from macn.analysis.collagen import judge_stain, measure_collagen
from macn.analysis.findings import COLLAGEN, Findings
from macn.annotations import Shape
from macn.geometry import polygons_of
from macn.slides import Slide, find_specimen

STAINS = ("auto", "trichrome", "other")


def with_fibrosis(findings: Findings, slide: Slide, stain: str = "auto") -> Findings:
    """Whatever the findings held of fibrosis is replaced."""
    shapes = [shape for shape in findings.shapes if shape.label != COLLAGEN]

    def unmeasured(reason: str) -> Findings:
        pieces = [replace(piece, collagen_share=None) for piece in findings.pieces]
        return replace(findings, shapes=shapes, pieces=pieces, no_collagen_reason=reason)

    if not findings.pieces:
        return unmeasured("No tissue was found.")
    if stain == "other":
        return unmeasured("The stain was given as other than trichrome.")
    specimen = find_specimen(slide)
    colours = judge_stain(slide, specimen)
    if stain == "auto" and not colours.is_trichrome:
        return unmeasured("No blue or green fibres among red cells were seen, so this is not taken for a trichrome.")

    pieces, fibres = [], []
    for piece in findings.pieces:
        clear = piece.outline.difference(specimen.under_ink)
        collagen = measure_collagen(slide, clear, specimen, colours)
        inked_mm2 = (piece.outline.area - clear.area) * slide.mpp**2 / 1e6
        pieces.append(replace(piece, collagen_share=collagen.share, inked_mm2=inked_mm2))
        fibres += polygons_of(collagen.outline)
    shapes.append(Shape(COLLAGEN, shapely.MultiPolygon(fibres)))
    return replace(findings, shapes=shapes, pieces=pieces, no_collagen_reason=None)
