"""From a slide's findings and its review to the files that users open."""

from dataclasses import asdict, replace
from functools import partial
from typing import Any

from macn.analysis.assessment import Assessment, assess
from macn.analysis.findings import BRIDGE, COLLAGEN, DUCT_LIKE, LEFT_OUT, OUTSIDE, TRACT_LIKE, Findings
from macn.analysis.measurements import ADEQUATE_MM, ADEQUATE_TRACTS, Measurements
from macn.analysis.review import Item, training_labels
from macn.annotations import DUCT, DUCTULE, IGNORE, REGION, TRACT, Shape, write_asap, write_geojson, write_nifti
from macn.files import write_csv
from macn.report import report_html
from macn.results import ResultFolder, load_review, review_digest
from macn.results.cohort import REVIEWED_LABELS
from macn.results.folder import Writer
from macn.slides import Slide, write_mask

EXTRA_FORMATS = {"asap": "ducts.xml", "nifti": "mask.nii.gz"}

_PLACE = ("id", "x_um", "y_um", "area_um2")
_DUCT_COLUMNS = (*_PLACE, "short_diameter_um", "confidence", "tract", "kind", "reviewed", "section")
_TRACT_COLUMNS = (*_PLACE, "confidence", "complete", "ducts", "state", "reason", "reviewed", "section")
_KINDS = {DUCT: "duct", DUCTULE: "ductule", OUTSIDE: "outside tracts"}
_MASK_MPP_OF_LABELS = 0.5


def is_published(folder: ResultFolder, key: str) -> bool:
    """Whether the folder's files show the findings behind `key`, and the review as it now stands."""
    return folder.is_finished(key) and (folder.summary or {}).get("review_sha256") == review_digest(folder)


def publish(folder: ResultFolder, slide: Slide, findings: Findings, provenance: dict[str, Any]) -> None:
    # The digest comes first: if a reviewer decides meanwhile, the files are then known to be out of date.
    digest, review = review_digest(folder), load_review(folder)
    assessment = assess(findings, review.decisions, review.sections)
    summary = {
        "measurements": asdict(assessment.measurements),
        "statement": assessment.statement,
        "sections": _section_rows(assessment),
        **provenance,
        "notices": [*provenance["notices"], *_notices(assessment.measurements)],
        "review_sha256": digest,
    }
    page = report_html(slide, findings, assessment, summary)
    writers = _outline_writers(slide, findings, assessment, provenance) | _table_writers(findings, assessment)
    folder.publish({**writers, "report.html": lambda path: path.write_text(page, encoding="utf-8")}, summary)


def _notices(measured: Measurements) -> list[str]:
    if not measured.tissue_mm2:
        return ["No tissue was found on this slide."]
    if measured.adequate is False:
        return [
            f"The biopsy is short of the usual standard of {ADEQUATE_MM} mm and {ADEQUATE_TRACTS} complete portal "
            f"tracts: {measured.length_mm:.1f} mm and {measured.complete_tracts} were found."
        ]
    return []


def _section_rows(assessment: Assessment) -> list[dict[str, Any]]:
    return [
        {"section": section.number, "pieces": " ".join(piece.name for piece in section.pieces), **asdict(figures)}
        for section, figures in zip(assessment.sections, assessment.figures, strict=True)
    ]


def _table_writers(findings: Findings, assessment: Assessment) -> dict[str, Writer]:
    def row(item: Item, **more: Any) -> dict[str, Any]:
        own = {"id": item.name, "reviewed": item.verdict is not None, "section": assessment.section_of[item.name]}
        return {**item.shape.measurements, **own, **more}

    epithelium = [item for item in assessment.items if item.is_epithelium]
    ducts = [row(item, tract=assessment.tract_of.get(item.name), kind=_KINDS[_class_of(item)]) for item in epithelium]
    tracts = [
        row(tract.item, complete=tract.is_complete, ducts=len(tract.ducts), state=tract.state, reason=tract.reason)
        for tract in assessment.tracts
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
    epithelium = [item for item in assessment.items if item.is_epithelium]
    ducts = [_exported(item, _class_of(item), tract=_number(assessment, item)) for item in epithelium]
    structures = [_exported(tract.item, TRACT, ducts=len(tract.ducts)) for tract in assessment.tracts]
    apart = (*DUCT_LIKE, *TRACT_LIKE, LEFT_OUT, COLLAGEN, IGNORE, REGION, BRIDGE)
    structures += [shape for shape in findings.shapes if shape.label.partition(":")[0] not in apart]
    structures += assessment.bridges
    mpp = provenance["model"]["mpp"] if provenance["model"] else max(slide.mpp, _MASK_MPP_OF_LABELS)
    raster = (*slide.size_at(mpp), mpp / slide.mpp, mpp)
    notices, identity = provenance["notices"], provenance["slide"]["fingerprint"]
    writers: dict[str, Writer] = {
        "mask.tiff": lambda path: write_mask(path, [(1, duct.geometry) for duct in ducts], *raster, notices),
        "ducts.geojson": lambda path: write_geojson(path, ducts, slide.origin, notices),
    }
    if findings.tracts_sought or structures:
        writers["structures.geojson"] = lambda path: write_geojson(path, structures, slide.origin, notices)
    if labels := training_labels(assessment.items, findings):
        writers[REVIEWED_LABELS] = lambda path: write_geojson(path, labels, slide.origin, slide_fingerprint=identity)
    for scene in slide.header.scenes:
        on_scene = [s for s in (*ducts, *structures) if 0 <= s.geometry.centroid.x - scene.left <= scene.width]
        in_own_pixels = partial(write_geojson, shapes=on_scene, origin=(scene.left, 0), notices=notices)
        writers[f"scene-{scene.number}.geojson"] = in_own_pixels
    if "asap" in provenance["settings"]["formats"]:
        writers[EXTRA_FORMATS["asap"]] = lambda path: write_asap(path, [*ducts, *structures], notices)
    if "nifti" in provenance["settings"]["formats"]:
        writers[EXTRA_FORMATS["nifti"]] = lambda path: write_nifti(path, ducts, *raster)
    return writers


def _class_of(epithelium: Item) -> str:
    if epithelium.is_duct:
        return DUCT
    return DUCTULE if epithelium.is_ductule else OUTSIDE


def _exported(item: Item, label: str, **more: float | None) -> Shape:
    values = {**item.shape.measurements, **more, "reviewed": int(item.verdict is not None)}
    return replace(item.shape, label=label, measurements={k: v for k, v in values.items() if v is not None})


def _number(assessment: Assessment, duct: Item) -> int | None:
    """QuPath's measurements are numbers, so tract T3 is 3."""
    digits = assessment.tract_of.get(duct.name, "").removeprefix("T")
    return int(digits) if digits.isdigit() else None
