"""Labels that arrive piece by piece, from MONAI Label's viewers."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import shapely
from shapely import Geometry

from macn.analysis.corrections import SITES, Correction
from macn.analysis.cut_tracts import is_cut
from macn.analysis.labels import from_label_file
from macn.annotations import (
    DUCT,
    IGNORE,
    OUTSIDE,
    REGION,
    Annotations,
    Frame,
    Shape,
    known_class,
    label_key,
    read_annotations,
)
from macn.errors import AnnotationError
from macn.geometry import common_area, merge
from macn.slides import Slide, fingerprint

log = logging.getLogger(__name__)

SUBMITTER = "MONAI Label"

# QuPath leaves out objects whose middle is outside the submitted rectangle, so its rim may hold unlabelled duct.
_RIM_UM = 8
_AROUND_UM = 20


def from_submission(
    labels: Annotations, slide: Slide, window: Geometry | None, own_classes: Sequence[str] = ()
) -> Correction:
    """Labels count inside their `Region*`; else inside `window`; else only close to their ducts."""
    expected = {label_key(name) for name in (REGION, IGNORE, OUTSIDE, *own_classes)}
    if unknown := [name for name in labels.summary() if not known_class(name) and label_key(name) not in expected]:
        raise AnnotationError(
            f"The labels have a class that the model lacks; found {', '.join(unknown)}. Give each outline one of the "
            f"model's classes, or none. Of a class such as '{DUCT}: Damaged', QuPath sends only the last part."
        )

    def around(name: str) -> list[Geometry]:
        return list(shapely.buffer(labels.of(name), _AROUND_UM / slide.mpp, quad_segs=3))

    shapes = [shape for shape in labels.shapes if label_key(shape.label) != label_key(REGION)]
    region = shapely.MultiPolygon(merge(labels.of(REGION) or ([window] if window else around(DUCT))))
    region = common_area(region, shapely.box(0, 0, slide.width, slide.height))
    if window:
        region = common_area(region, window)
        if not labels.of(REGION):
            shapes.append(Shape(IGNORE, window.difference(window.buffer(-_RIM_UM / slide.mpp))))
    if region.is_empty:
        raise AnnotationError(f"The labels have neither a '{DUCT}' nor a '{REGION}' on {slide.path.name}.")
    if window or not labels.of(REGION):
        # A tract that was left out can reach far into a rectangle, so tracts and veins count only where they are.
        shapes += [Shape(f"{REGION}: {name}", area) for name in SITES for area in around(name)]
    correction = from_label_file(Annotations([Shape(REGION, region), *shapes]), slide.mpp, partial(is_cut, slide))
    return replace(correction, action="submission")


def from_first_release(folder: Path, slide: Slide) -> list[Correction]:
    """The submissions that version 0.1.0 kept as numbered files, each with the region in which it counts."""
    frame, corrections = Frame(slide.width, slide.height, slide.mpp, slide.origin), []
    for file in sorted(folder.glob("[0-9]*.geojson")):
        if file.stem.partition("-")[2] != fingerprint(slide.path)[:8]:
            log.warning("%s: was drawn on another slide of the name %s, and is left out.", file, slide.path.name)
            continue
        correction = from_label_file(read_annotations(file, frame), slide.mpp, partial(is_cut, slide))
        when = datetime.fromtimestamp(file.stat().st_mtime, UTC).isoformat(timespec="seconds")
        corrections.append(replace(correction, action="submission", who=SUBMITTER, when=when, id=f"file-{file.stem}"))
    return corrections
