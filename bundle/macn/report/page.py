"""report.html: one file, with its pictures, styles and script inside it."""

from collections.abc import Mapping
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from macn.analysis.assessment import ADEQUATE_MM, ADEQUATE_TRACTS, Assessment
from macn.analysis.findings import COLLAGEN, TISSUE, Findings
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

    whole, tissue = None, findings.of(TISSUE)[0].geometry
    if not tissue.is_empty:
        view, jpeg = overview(slide, tissue)
        fibres = [{"style": "collagen", "name": "", "d": svg_path(s.geometry, 6 * um)} for s in findings.of(COLLAGEN)]
        drawn = fibres + outlines.within(view, 1.5 * um, (*_NOT_SHOWN, "candidate", "candidate-tract"))
        whole = {"view": view, "url": data_url(jpeg), "outlines": drawn}
    tracts = sorted(assessment.tracts, key=lambda tract: _ORDER[tract.state])
    apart = [duct for duct in assessment.ducts if duct.name not in assessment.tract_of]
    apart += [item for item in assessment.items if item.is_outside_tracts]
    apart.sort(key=lambda duct: -duct.shape.measurements.get("confidence", 1))
    return render(
        "report.html",
        summary=summary,
        m=assessment.measurements,
        statement=assessment.statement,
        adequate={"mm": ADEQUATE_MM, "tracts": ADEQUATE_TRACTS},
        mpp=slide.mpp,
        whole=whole,
        pictured=[(tract, picture(tract.item.shape, 200, 640)) for tract in tracts[:MAX_TRACT_PICTURES]],
        listed=tracts[MAX_TRACT_PICTURES:],
        apart=[(duct, picture(duct.shape, 90, 256)) for duct in apart[:MAX_DUCT_PICTURES]],
        apart_count=len(apart),
        bridges=assessment.bridges,
    )
