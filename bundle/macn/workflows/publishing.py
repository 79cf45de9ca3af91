"""From a slide's findings and its review to the files that users open."""

import logging
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

from macn.analysis.assessment import Assessment, assess
from macn.analysis.corrections import Reading, class_of
from macn.analysis.findings import COLLAGEN, LEFT_OUT, Findings
from macn.analysis.items import Item
from macn.analysis.labels import training_labels
from macn.analysis.measurements import Measurements, adequacy
from macn.annotations import (
    ARTERY,
    DUCT,
    DUCTULE,
    IGNORE,
    KNOWN_CLASSES,
    OUTSIDE,
    REGION,
    VEIN,
    Shape,
    write_asap,
    write_geojson,
    write_nifti,
)
from macn.files import atomic, write_csv
from macn.report import report_html
from macn.report.cohort import index_html
from macn.report.pictures import overview_of
from macn.results import CorrectionStore, ResultFolder, books_lock, write_cohort_tables
from macn.results.cohort import COHORT, REVIEWED_LABELS
from macn.results.folder import FORMAT_VERSION, Writer
from macn.slides import Slide, write_mask

log = logging.getLogger(__name__)

THUMBNAIL = "thumbnail.jpg"
EXTRA_FORMATS = {"asap": "ducts.xml", "nifti": "mask.nii.gz"}

_PLACE = ("id", "x_um", "y_um", "area_um2")
_DUCT_COLUMNS = (*_PLACE, "short_diameter_um", "confidence", "tract", "kind", "reviewed", "section")
_TRACT_COLUMNS = (*_PLACE, "confidence", "complete", "ducts", "state", "reason", "reviewed", "section")
_KINDS = {DUCT: "duct", DUCTULE: "ductule", OUTSIDE: "outside tracts"}
_MASK_MPP_OF_LABELS = 0.5
_OUR_PAGE = b'<meta name="generator" content="MACN">'


def is_published(folder: ResultFolder, key: str) -> bool:
    """Whether the folder's files show the findings behind `key`, and the review as it now stands."""
    summary = folder.summary or {}
    is_current = summary.get("format_version") == FORMAT_VERSION and folder.is_finished(key)
    return is_current and summary.get("review_sha256") == CorrectionStore(folder).digest()


def publish(folder: ResultFolder, slide: Slide, findings: Findings, provenance: dict[str, Any]) -> None:
    """The caller holds the folder's lock."""
    # The digest comes first: if a reviewer decides meanwhile, the files are then known to be out of date.
    store = CorrectionStore(folder)
    digest, reading = store.digest(), store.load()
    assessment, signed = assess(findings, reading), reading.sign_off
    summary = {
        "measurements": asdict(assessment.measurements),
        "statement": assessment.statement,
        "sign_off": signed and {"who": signed.who, "when": signed.when},
        "sections": _section_rows(assessment),
        **provenance,
        "notices": [*provenance["notices"], *_notices(assessment.measurements)],
        "review_sha256": digest,
    }
    overview = overview_of(slide, findings) if findings.pieces else None
    page = report_html(slide, findings, assessment, summary, overview)
    writers = _outline_writers(slide, findings, assessment, provenance) | _table_writers(findings, assessment)
    if write_labels := labels_writer(slide, provenance["slide"]["fingerprint"], reading, assessment):
        writers[REVIEWED_LABELS] = write_labels
    if overview:
        writers[THUMBNAIL] = lambda path: path.write_bytes(overview.thumbnail())
    folder.publish({**writers, "report.html": lambda path: path.write_text(page, encoding="utf-8")}, summary)


def labels_writer(slide: Slide, identity: str, reading: Reading, assessment: Assessment | None) -> Writer | None:
    """Writes the labels that follow from a reading, if any do. `assessment` is None for a slide with no result."""
    unreviewed = [item.shape for item in assessment.items.values() if not item.by_person] if assessment else []
    labels = training_labels(reading, slide.mpp, unreviewed)
    return partial(write_geojson, shapes=labels, origin=slide.origin, slide_fingerprint=identity) if labels else None


def publish_cohort(out: Path) -> Path:
    """Write the cohort's tables and its list of reports, and return the path of that list."""
    page = out / "index.html"
    with books_lock(out):
        rows = write_cohort_tables(out)
        if page.exists() and _OUR_PAGE not in page.read_bytes():
            log.warning("%s was not written by MACN, and is left as it is.", page)
            return out / COHORT
        with atomic(page) as scratch:
            scratch.write_text(index_html(rows), encoding="utf-8")
    return page


def _notices(measured: Measurements) -> list[str]:
    if not measured.tissue_mm2:
        return ["No tissue was found on this slide."]
    return [str(adequacy(measured.length_mm, measured.complete_tracts))] if measured.adequate is False else []


def _section_rows(assessment: Assessment) -> list[dict[str, Any]]:
    return [
        {"section": section.number, "pieces": " ".join(piece.name for piece in section.pieces), **asdict(figures)}
        for section, figures in zip(assessment.sections, assessment.figures, strict=True)
    ]


def _table_writers(findings: Findings, assessment: Assessment) -> dict[str, Writer]:
    def row(item: Item, **more: Any) -> dict[str, Any]:
        own = {"id": item.name, "reviewed": item.by_person, "section": assessment.section_of[item.name]}
        return {**item.shape.measurements, **own, **more}

    epithelium = [item for item in assessment.items.values() if item.is_epithelium]
    ducts = [row(item, tract=_tract_of(assessment, item), kind=_KINDS[item.label]) for item in epithelium]
    tracts = [
        row(t.item, complete=t.is_complete, ducts=len(t.ducts), state=t.state, reason=t.reason, reviewed=t.is_settled)
        for t in assessment.tracts
    ]
    sections = _section_rows(assessment)
    writers: dict[str, Writer] = {"ducts.csv": lambda path: write_csv(path, _DUCT_COLUMNS, ducts)}
    if findings.tracts_sought or tracts:
        writers["tracts.csv"] = lambda path: write_csv(path, _TRACT_COLUMNS, tracts)
    if len(sections) > 1:
        writers["sections.csv"] = lambda path: write_csv(path, list(sections[0]), sections)
    return writers


def _outline_writers(
    slide: Slide, findings: Findings, assessment: Assessment, provenance: dict[str, Any]
) -> dict[str, Writer]:
    items = assessment.items.values()
    ducts = [_exported(item, tract=_number(_tract_of(assessment, item))) for item in items if item.is_epithelium]
    structures = [_exported(tract.item, ducts=len(tract.ducts)) for tract in assessment.tracts]
    structures += [_exported(item) for item in items if item.label in (VEIN, ARTERY)]
    not_exported = (*KNOWN_CLASSES, LEFT_OUT, COLLAGEN, IGNORE, REGION)
    structures += [shape for shape in findings.shapes if class_of(shape.label) not in not_exported]
    structures += [bridge.shape(slide.mpp) for bridge in assessment.bridges]
    mpp = provenance["model"]["mpp"] if provenance["model"] else max(slide.mpp, _MASK_MPP_OF_LABELS)
    raster = (*slide.size_at(mpp), mpp / slide.mpp, mpp)
    notices = provenance["notices"]
    writers: dict[str, Writer] = {
        "mask.tiff": lambda path: write_mask(path, [(1, duct.geometry) for duct in ducts], *raster, notices),
        "ducts.geojson": lambda path: write_geojson(path, ducts, slide.origin, notices),
    }
    if findings.tracts_sought or structures:
        writers["structures.geojson"] = lambda path: write_geojson(path, structures, slide.origin, notices)
    for scene in slide.header.scenes:
        on_scene = [s for s in (*ducts, *structures) if 0 <= s.geometry.centroid.x - scene.left <= scene.width]
        in_own_pixels = partial(write_geojson, shapes=on_scene, origin=(scene.left, 0), notices=notices)
        writers[f"scene-{scene.number}.geojson"] = in_own_pixels
    if "asap" in provenance["settings"]["formats"]:
        writers[EXTRA_FORMATS["asap"]] = lambda path: write_asap(path, [*ducts, *structures], notices)
    if "nifti" in provenance["settings"]["formats"]:
        writers[EXTRA_FORMATS["nifti"]] = lambda path: write_nifti(path, ducts, *raster)
    return writers


def _exported(item: Item, **more: float | None) -> Shape:
    values = {**item.shape.measurements, **more, "reviewed": int(item.by_person)}
    return replace(item.shape, measurements={k: v for k, v in values.items() if v is not None})


def _tract_of(assessment: Assessment, tube: Item) -> str | None:
    name = assessment.tract_of.get(tube.name)
    return name if name and not assessment.items[name].is_candidate else None


def _number(tract_name: str | None) -> int | None:
    """QuPath's measurements are numbers, so tract T3 is 3."""
    digits = (tract_name or "").removeprefix("T")
    return int(digits) if digits.isdecimal() else None
