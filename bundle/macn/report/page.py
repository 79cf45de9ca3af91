"""report.html: one file, with its pictures, styles and script inside it."""

from collections.abc import Mapping
from typing import Any

import shapely
from jinja2 import Environment, PackageLoader, StrictUndefined

from macn.analysis.assessment import Assessment
from macn.analysis.findings import COLLAGEN, LEFT_OUT, Findings
from macn.analysis.measurements import ADEQUATE_MM, ADEQUATE_TRACTS
from macn.annotations import Shape
from macn.report.pictures import Outlines, View, data_url, overview, svg_path
from macn.slides import Slide

MAX_TRACT_PICTURES, MAX_DUCT_PICTURES = 150, 24

_PAGES = Environment(loader=PackageLoader("macn.report", "assets"), autoescape=True, undefined=StrictUndefined)
_ORDER = {"none": 0, "indeterminate": 1, "duct": 2}
_NOT_SHOWN = ("rejected",)


def render(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(values)


def report_html(slide: Slide, findings: Findings, assessment: Assessment, summary: Mapping[str, Any]) -> str:
    outlines, um = Outlines(findings, assessment), 1 / slide.mpp

    def picture(shape: Shape, min_um: float, side_px: int) -> dict[str, Any]:
        view = View.around(shape.geometry, min_um * um)
        drawn = outlines.within(view, view.width / side_px, (*_NOT_SHOWN, "bridge"))
        return {"view": view, "url": data_url(view.jpeg(slide, side_px)), "outlines": drawn}

    tracts = sorted(assessment.headline.standing, key=lambda tract: _ORDER[tract.state])
    profiles = assessment.headline.profiles
    apart = [item for item in profiles if item.is_duct and item.name not in assessment.tract_of]
    apart += [item for item in profiles if item.is_outside_tracts]
    apart.sort(key=lambda duct: -duct.shape.measurements.get("confidence", 1))
    return render(
        "report.html",
        summary=summary,
        m=assessment.measurements,
        sections=summary["sections"],
        statement=assessment.statement,
        adequate={"mm": ADEQUATE_MM, "tracts": ADEQUATE_TRACTS},
        mpp=slide.mpp,
        whole=_whole(slide, findings, assessment, outlines) if findings.pieces else None,
        pictured=[(tract, picture(tract.item.shape, 200, 640)) for tract in tracts[:MAX_TRACT_PICTURES]],
        listed=tracts[MAX_TRACT_PICTURES:],
        apart=[(duct, picture(duct.shape, 90, 256)) for duct in apart[:MAX_DUCT_PICTURES]],
        apart_count=len(apart),
        bridges=[shape for shape in assessment.headline.others if shape in assessment.bridges],
    )


def _whole(slide: Slide, findings: Findings, assessment: Assessment, outlines: Outlines) -> dict[str, Any]:
    """The overview: the specimen piece by piece, and what lies on the glass beside it."""
    um = 1 / slide.mpp
    left_out = [shape.geometry for shape in findings.of(LEFT_OUT)]
    view, jpeg = overview(slide, shapely.GeometryCollection([findings.tissue, *left_out]))
    areas = [("left-out", "", geometry) for geometry in left_out]
    areas += [("collagen", "", shape.geometry) for shape in findings.of(COLLAGEN)]
    for section in assessment.sections:
        style = "piece" if section is assessment.headline else "piece uncounted"
        areas += [(style, piece.name, piece.outline) for piece in section.pieces]
    drawn = [{"style": style, "name": name, "d": svg_path(geometry, 6 * um)} for style, name, geometry in areas]
    drawn += outlines.within(view, 1.5 * um, (*_NOT_SHOWN, "candidate", "candidate-tract"))
    return {"view": view, "url": data_url(jpeg), "outlines": drawn}
