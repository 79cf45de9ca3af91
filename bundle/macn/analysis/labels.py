"""Between corrections and label files: a file as a correction, and corrections as labels to train on."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import shapely
from shapely import Geometry, STRtree

from macn.analysis.corrections import BILIARY, SITES, Correction, Reading, class_of, rivals_of
from macn.analysis.items import Item
from macn.analysis.tracts import NEAR_TRACT_UM
from macn.annotations import (
    DUCT,
    IGNORE,
    KNOWN_CLASSES,
    OUTSIDE,
    REGION,
    REJECTED,
    TRACT,
    Annotations,
    Shape,
    label_key,
)
from macn.classes import TUBES
from macn.errors import AnnotationError
from macn.geometry import merge, polygons_of

# Whoever judges an outline has also seen this much around it.
_SEEN_UM = 6
# Two biliary outlines this close may be the halves of one duct.
_HALVES_UM = 12
_MAX_OFFERED_FOR_EACH_KEPT = 2.5


def training_labels(reading: Reading, mpp: float, unreviewed: Sequence[Shape] = ()) -> list[Shape]:
    """Labels in which each class counts only where somebody looked for it, and not under `unreviewed` outlines."""
    rim = _SEEN_UM / mpp
    corrections = [correction for correction in reading.corrections if not correction.is_inferred]
    objects = [Shape(shape.label, shape.geometry) for shape in reading.objects]
    regions = []
    for name in dict.fromkeys(name for correction in corrections for name in correction.looked):
        areas = [correction.looked[name] for correction in corrections if name in correction.looked]
        # A submitted rectangle ends where it ends, and an object's own outline has a rim.
        own = [shape.geometry for shape in objects if class_of(shape.label) == name]
        seen = STRtree(areas).query(own, "intersects")[0] if own else []
        rims = shapely.buffer([own[index] for index in set(seen)], rim, quad_segs=2)
        unknown = [shape.geometry for shape in unreviewed if class_of(shape.label) in rivals_of(name)]
        region = shapely.MultiPolygon(merge([*areas, *rims]))
        near = [unknown[index] for index in STRtree(unknown).query(region, "intersects")]
        region = region.difference(shapely.union_all(shapely.buffer(near, rim / 2, quad_segs=2))) if near else region
        regions += [Shape(f"{REGION}: {name}", part) for part in polygons_of(region)]
    if not regions:
        return []
    rejected = [
        Shape(f"{REJECTED}: {name}", correction.looked[name])
        for correction in corrections
        for name in (DUCT, TRACT)
        if correction.action == "delete" and name in correction.looked
    ]
    return [*regions, *objects, *rejected, *(Shape(IGNORE, area) for area in _unknown_edges(reading.objects, mpp))]


def _unknown_edges(objects: Sequence[Shape], mpp: float) -> list[Geometry]:
    """Around rough marks, in tracts that nobody could judge, and between biliary outlines that nearly touch."""
    areas = [
        shape.geometry.buffer(2 * _SEEN_UM / mpp, quad_segs=2) for shape in objects if shape.measurements.get("rough")
    ]
    areas += [shape.geometry for shape in objects if shape.measurements.get("unsure")]
    ducts = STRtree([shape.geometry for shape in objects if class_of(shape.label) == DUCT])
    pairs = ducts.query(ducts.geometries, "dwithin", _HALVES_UM / mpp).T if len(ducts) else []
    return areas + [shapely.union_all(ducts.geometries[pair]).convex_hull for pair in pairs if pair[0] < pair[1]]


def from_label_file(
    labels: Annotations, mpp: float, is_cut: Callable[[Geometry], bool], offered: Sequence[Item] = ()
) -> Correction:
    """What a file says. It speaks of ducts, and of each other class that it holds.

    With `Region*` it says all that is in there. Without, it says what lies in and around its own objects, and that
    those of the `offered` items that it lacks are wrong.
    """
    objects = [_as_object(shape, is_cut) for shape in labels.as_objects().shapes if not _is_region(shape)]
    undecided = [shape.geometry for shape in objects if shape.label == OUTSIDE]
    objects = [shape for shape in objects if shape.label != OUTSIDE]
    present = {class_of(shape.label) for shape in objects} - {IGNORE}
    shared = [shape.geometry for shape in labels.shapes if label_key(shape.label) == label_key(REGION)]
    classes = present | set(BILIARY if shared or undecided or present & set(BILIARY) else ())
    classes |= {name for name in KNOWN_CLASSES if labels.of(f"{REGION}: {name}")}
    if not classes & set(KNOWN_CLASSES):
        raise AnnotationError(f"The labels have no '{DUCT}', '{TRACT}' or '{REGION}'; found {_listed(labels)}.")

    looked = {}
    for name in sorted(classes):
        areas = labels.of(f"{REGION}: {name}") or shared or _implied_areas(name, objects, offered, undecided, mpp)
        looked[name] = shapely.union_all(areas)
    inside = [s for s in objects if s.label == IGNORE or looked[class_of(s.label)].intersects(s.geometry)]
    # An object across the edge of a region takes the place of an earlier copy of itself.
    for name in looked:
        looked[name] = shapely.union_all([looked[name], *(s.geometry for s in inside if class_of(s.label) == name)])
    doubts = [Shape(IGNORE, outline) for outline in undecided if shared]
    return Correction(looked, [*inside, *doubts], "label file")


def looks_like_a_selection(correction: Correction, offered: Sequence[Item]) -> bool:
    """Whether a file has far fewer objects than it speaks of. QuPath exports just the selected ones by default."""
    spoken_of = [item for item in offered if item.of_class in correction.looked and not item.is_candidate]
    return len(spoken_of) > _MAX_OFFERED_FOR_EACH_KEPT * len(correction.objects)


def _implied_areas(
    name: str, objects: Sequence[Shape], offered: Sequence[Item], undecided: Sequence[Geometry], mpp: float
) -> list[Geometry]:
    kinds = rivals_of(name)
    areas = [shape.geometry for shape in objects if class_of(shape.label) in kinds]
    if name in TUBES:
        margin = NEAR_TRACT_UM / mpp
        areas += [shape.geometry.buffer(margin, quad_segs=3) for shape in objects if class_of(shape.label) == TRACT]
    still_there = STRtree(undecided)
    return areas + [
        item.shape.geometry
        for item in offered
        if item.of_class == name
        and not item.is_candidate
        and not still_there.query(item.shape.geometry, "intersects").size
    ]


def _as_object(shape: Shape, is_cut: Callable[[Geometry], bool]) -> Shape:
    """Without the measurements that it was exported with, as its outline may have been changed since."""
    label = IGNORE if label_key(shape.label) == label_key(IGNORE) else shape.label
    name = shape.name if class_of(label) in SITES else None
    return replace(
        shape,
        label=label,
        name=name,
        measurements={"cut": int(is_cut(shape.geometry))} if class_of(label) == TRACT else {},
    )


def _is_region(shape: Shape) -> bool:
    return label_key(shape.label.partition(":")[0]) in (label_key(REGION), label_key(REJECTED))


def _listed(labels: Annotations) -> str:
    return ", ".join(labels.summary()) or "no shapes"
