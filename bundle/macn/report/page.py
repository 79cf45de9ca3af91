"""report.html: one file, with its pictures, styles and script inside it."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import shapely
from jinja2 import Environment, PackageLoader, StrictUndefined

from macn.analysis.assessment import Assessment
from macn.analysis.duct_loss import Answer
from macn.analysis.findings import COLLAGEN, LEFT_OUT, Findings
from macn.analysis.items import Item
from macn.analysis.measurements import Section, adequacy
from macn.analysis.tracts import Tract
from macn.annotations import OUTSIDE
from macn.report.pictures import Outlines, Overview, View, data_url, svg_path
from macn.slides import Slide

# Pictures are fine enough to judge a 10 µm duct by, unless there are so many that the file would be too large.
_MPP, _MAX_SIDE_PX, _ALL_PICTURES_PX = 0.5, 4000, 150_000_000
_MIN_TRACT_UM, _MIN_DUCT_UM = 200, 90

_PAGES = Environment(loader=PackageLoader("macn.report", "assets"), autoescape=True, undefined=StrictUndefined)


@dataclass(frozen=True)
class Picture:
    view: View
    url: str
    outlines: list[dict[str, str]]


def render(template: str, **values: Any) -> str:
    return _PAGES.get_template(template).render(values)


def report_html(
    slide: Slide, findings: Findings, assessment: Assessment, summary: Mapping[str, Any], overview: Overview | None
) -> str:
    section, outlines = assessment.headline, Outlines(findings, assessment)
    tracts = sorted(section.standing, key=_doubtful_first)
    outside_tracts = [*section.lone_ducts, *(item for item in section.items if item.label == OUTSIDE)]
    outside_tracts.sort(key=lambda item: (item.label == OUTSIDE, item.by_person, _confidence(item)))
    views = [View.around(tract.item.shape.geometry, _MIN_TRACT_UM / slide.mpp) for tract in tracts]
    views += [View.around(item.shape.geometry, _MIN_DUCT_UM / slide.mpp) for item in outside_tracts]
    pictures = _pictures(slide, views, outlines)
    measured = assessment.measurements
    return render(
        "report.html",
        summary=summary,
        m=measured,
        adequacy=adequacy(measured.length_mm, measured.complete_tracts),
        trust=_trust(summary["model"]) if summary["model"] and measured.review != "reviewed" else None,
        mpp=slide.mpp,
        whole=overview and _whole(slide, findings, assessment, outlines, overview),
        tracts=list(zip(tracts, pictures, strict=False)),
        outside_tracts=list(zip(outside_tracts, pictures[len(tracts) :], strict=True)),
        tract_sums=_tract_sums(section),
        duct_sums=_duct_sums(section),
        bridges=section.bridges,
    )


def _pictures(slide: Slide, views: Sequence[View], outlines: Outlines) -> list[Picture]:
    total_um2 = sum((view.width * slide.mpp) ** 2 for view in views)
    mpp = max(_MPP, math.sqrt(total_um2 / _ALL_PICTURES_PX))
    pictures = []
    for view in views:
        jpeg = view.jpeg(slide, min(round(view.width * slide.mpp / mpp), _MAX_SIDE_PX))
        pictures.append(Picture(view, data_url(jpeg), outlines.within(view, mpp / slide.mpp, without=["bridge"])))
    return pictures


def _confidence(item: Item) -> float:
    return item.shape.measurements.get("confidence", 1)


def _doubtful_first(tract: Tract) -> tuple[bool, int, float]:
    """Unreviewed tracts; among those the ones without a duct, and then the ones that the model is least sure of."""
    by_answer = [Answer.UNSURE, Answer.NO_DUCT, Answer.DUCT].index(tract.answer)
    surest_duct = max(map(_confidence, tract.ducts), default=1)
    return tract.is_settled, by_answer, min(_confidence(tract.item), surest_duct)


def _tract_sums(section: Section) -> dict[str, int]:
    kinds = Counter(tract.answer if tract.is_complete else None for tract in section.standing)
    return {
        "complete with a duct": kinds[Answer.DUCT],
        "complete without": kinds[Answer.NO_DUCT],
        "complete but not judged": kinds[Answer.UNSURE],
        "cut by the edge": kinds[None],
    }


def _duct_sums(section: Section) -> dict[str, int]:
    return {
        "in complete tracts": sum(len(tract.ducts) for tract in section.standing if tract.is_complete),
        "in cut tracts": sum(len(tract.ducts) for tract in section.standing if not tract.is_complete),
        "in no tract": len(section.lone_ducts),
    }


def _trust(model: Mapping[str, Any]) -> str:
    """How far the model's counts can be taken without a review, by the figures that it carries."""
    accuracy = model.get("accuracy")
    if not accuracy:
        return "This model carries no figures for patients that it has not seen, so its counts may be far off."
    scores = accuracy["scores"]
    subject = "The model that this one was fine-tuned from" if accuracy["of_ancestor"] else "This model's recipe"
    rates = [
        f"it found {scores[f'{key}_recall']:.0%} of the {plural}, and {1 - scores[f'{key}_precision']:.0%} of those "
        "that it counted were false"
        for key, plural in (("bile_duct", "ducts"), ("portal_tract", "tracts"))
        if f"{key}_recall" in scores and f"{key}_precision" in scores
    ]
    return f"{subject} was scored on {scores['patients']} patients that it had not seen: {'; '.join(rates)}."


def _whole(slide: Slide, findings: Findings, assessment: Assessment, outlines: Outlines, overview: Overview) -> Picture:
    """The specimen piece by piece, and what lies on the glass beside it."""
    um = 1 / slide.mpp
    areas: list[tuple[str, str, shapely.Geometry]] = [("left-out", "", s.geometry) for s in findings.of(LEFT_OUT)]
    areas += [("collagen", "", shape.geometry) for shape in findings.of(COLLAGEN)]
    for section in assessment.sections:
        style = "piece" if section is assessment.headline else "piece uncounted"
        areas += [(style, piece.name, piece.outline) for piece in section.pieces]
    drawn = [{"style": style, "name": name, "d": svg_path(geometry, 6 * um)} for style, name, geometry in areas]
    drawn += outlines.within(overview.view, 1.5 * um, without=["candidate", "candidate-tract"])
    return Picture(overview.view, data_url(overview.jpeg()), drawn)
