"""A slide with its labels, as training and evaluation see it."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from shapely import Geometry, STRtree

from macn.annotations import DUCT, DUCTULE, IGNORE, KNOWN_CLASSES, OUTSIDE, REGION, REJECTED, Annotations
from macn.classes import TUBES, main_class, standard_names
from macn.errors import ConfigError
from macn.geometry import common_area, merge, rasterize, with_middle_in
from macn.manifests import load_manifest
from macn.slides import Slide, find_tissue, fingerprint

# Beside 0 and 1: background between two close objects, and pixels that count for nothing.
GAP, UNLABELLED = 2, 255
# Somebody who outlines this little chose it for its tissue; in more, glass is worth finding and skipping.
_ALL_TISSUE_MM2 = 1.0


@dataclass(frozen=True, eq=False)
class Case:
    """`region` is the part of the slide that has labels and is in use, in level-0 pixels."""

    slide: Slide
    patient: str
    split: str
    classes: tuple[str, ...]
    annotations: Annotations
    region: Geometry

    def within(self, region: Geometry, split: str) -> Case:
        return replace(self, region=region, split=split)

    def mm2(self, geometry: Geometry) -> float:
        return geometry.area * (self.slide.mpp / 1000) ** 2

    @property
    def main_class(self) -> str:
        return main_class(self.classes)

    @cached_property
    def objects(self) -> dict[str, STRtree]:
        """The outlines of each of `classes`, and of each known class."""
        return {name: STRtree(self.annotations.of(name)) for name in (*self.classes, *KNOWN_CLASSES)}

    @cached_property
    def doubtful(self) -> STRtree:
        return STRtree(self.annotations.of(IGNORE))

    def rejected(self, name: str) -> list[Geometry]:
        """The outlines that a model took for this class, and a reviewer didn't."""
        return [outline for outline in self.annotations.of(f"{REJECTED}: {name}") if self.region.intersects(outline)]

    @cached_property
    def landmarks(self) -> STRtree:
        """Every labelled structure: ducts, tracts, vessels."""
        markup = {id(outline) for name in (REGION, IGNORE, REJECTED) for outline in self.annotations.of(name)}
        return STRtree([shape.geometry for shape in self.annotations.shapes if id(shape.geometry) not in markup])

    @cached_property
    def parts(self) -> STRtree:
        """The separate pieces of `region`."""
        return STRtree(merge([self.region]))

    @cached_property
    def searched(self) -> dict[str, STRtree]:
        """For each class, the pieces of `region` in which all of its objects are labelled."""
        own_regions = {name: self.annotations.of(f"{REGION}: {name}") for name in self.objects}
        own = {id(outline) for outlines in own_regions.values() for outline in outlines}
        shared = [outline for outline in self.annotations.of(REGION) if id(outline) not in own]
        shared_parts = self._in_region(shared) if own else self.parts
        searched = {}
        for name, outlines in own_regions.items():
            if outlines:
                searched[name] = self._in_region(outlines)
            elif name == self.main_class or len(self.objects[name].geometries):
                searched[name] = shared_parts
            else:  # A file with no tract at all says nothing about tracts; one with no duct is a duct-free slide.
                searched[name] = STRtree([])
        return searched

    @cached_property
    def tissue(self) -> Geometry:
        """`region` without its larger stretches of glass."""
        if all(self.mm2(part) <= _ALL_TISSUE_MM2 for part in self.parts.geometries):
            return self.region
        return common_area(self.region, find_tissue(self.slide))

    def has_labels_for(self, name: str) -> bool:
        return len(self.searched[name].geometries) > 0

    def labelled(self, name: str) -> np.ndarray:
        """The objects of a class that count here."""
        return with_middle_in(self.objects[name].geometries, self.searched[name])

    def labels(self, to_slide: Affine, side_px: int) -> dict[str, np.ndarray]:
        """For each of `classes` and each known class, a square image of 0, 1 and UNLABELLED."""
        window = shapely.envelope(shapely.multipoints([to_slide @ (x, y) for x in (0, side_px) for y in (0, side_px)]))

        @cache
        def draw(shapes: STRtree) -> np.ndarray:
            near = shapes.geometries[shapes.query(window)]
            return rasterize(shapely.clip_by_rect(near, *window.bounds), to_slide, side_px, side_px)

        in_a_tube = np.any([draw(self.objects[name]) for name in TUBES], axis=0)
        labels = {}
        for name, shapes in self.objects.items():
            inside = draw(shapes)
            if name == DUCT:  # As in the paper. The ductule's own output tells the two apart.
                inside = inside | draw(self.objects[DUCTULE])
            known = draw(self.searched[name]) & (inside | ~draw(self.doubtful))
            if name in TUBES:  # A duct is no artery, whether or not anybody looked for arteries.
                known |= in_a_tube & draw(self.parts)
            labels[name] = np.where(known, inside, np.uint8(UNLABELLED))
        return labels

    def _in_region(self, outlines: Sequence[Geometry]) -> STRtree:
        return STRtree(merge([common_area(self.region, shapely.MultiPolygon(merge(outlines)))]))


def load_cases(
    manifest: str | Path | Sequence[Mapping[str, Any]] | None,
    classes: Sequence[str],
    splits: Collection[str],
    label_map: Mapping[str, str] | None = None,
    required_classes: Sequence[str] | None = None,
) -> list[Case]:
    """The manifest's rows of the given splits. Each of `required_classes` (by default, all) must occur in them."""
    if manifest is None:
        raise ConfigError("manifest: not set. Give a CSV file with the columns slide and annotations: --manifest FILE.")
    names, cases = tuple(standard_names(classes)), []
    for item in load_manifest(manifest, classes if required_classes is None else required_classes, label_map, splits):
        # In a corrected export, nobody has said whether these are ducts.
        annotations = item.annotations.renamed({OUTSIDE: IGNORE})
        region = shapely.box(0, 0, item.slide.width, item.slide.height)
        if outlined := item.annotations.of(REGION):
            region = common_area(region, shapely.MultiPolygon(merge(outlined)))
        cases.append(Case(item.slide, item.row.patient, item.row.split, names, annotations, region))
    return cases


def classes_to_learn(
    classes: Sequence[str], manifest: str | Path | Sequence[Mapping[str, Any]] | None, label_map: Mapping[str, str]
) -> list[str]:
    """The given classes; with none, the bile duct and each other known class that the training rows have."""
    if classes:
        return standard_names(classes)
    cases = load_cases(manifest, [DUCT], ["train"], label_map)
    return [name for name in KNOWN_CLASSES if name == DUCT or any(len(case.labelled(name)) for case in cases)]


def data_fingerprint(cases: Sequence[Case]) -> str:
    """Equal for the same pixels, scales, regions and labels of the main class, wherever the files are."""
    return _digest(cases, lambda case: [*case.objects[case.main_class].geometries, *case.doubtful.geometries])


def labels_fingerprint(cases: Sequence[Case]) -> str:
    """Like `data_fingerprint`, for the labels of every class and for where each class was sought."""

    def outlines(case: Case) -> list[Geometry]:
        groups = [case.doubtful, case.landmarks, *case.objects.values(), *case.searched.values()]
        return [shapely.GeometryCollection(list(group.geometries)) for group in groups]

    return _digest(cases, outlines)


def _digest(cases: Sequence[Case], outlines: Callable[[Case], list[Geometry]]) -> str:
    digests = []
    for case in cases:
        described = f"{fingerprint(case.slide.path)} {case.slide.mpp:.4f} {case.split}".encode()
        digests.append(hashlib.sha256(described + b"".join(shapely.to_wkb([case.region, *outlines(case)]))).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
