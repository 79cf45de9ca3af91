"""A slide with its labels, as training and evaluation see it."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from affine import Affine
from shapely import Geometry, STRtree

from macn.annotations import IGNORE, REGION, Annotations, label_key
from macn.data.manifest import load_manifest
from macn.errors import ConfigError
from macn.geometry import common_area, merge, rasterize
from macn.slides import Slide, find_tissue, fingerprint

# Beside 0 and 1: background between two close objects, and pixels that count for nothing.
GAP, UNLABELLED = 2, 255
# Somebody who outlines this little chose it for its tissue; in more, glass is worth finding and skipping.
_ALL_TISSUE_MM2 = 1.0


@dataclass(frozen=True, eq=False)
class Case:
    """`region` is the part of the slide whose labels are complete, in level-0 pixels."""

    slide: Slide
    patient: str
    split: str
    classes: tuple[str, ...]
    annotations: Annotations
    region: Geometry

    def within(self, region: Geometry, split: str) -> "Case":
        return replace(self, region=region, split=split)

    def mm2(self, geometry: Geometry) -> float:
        return geometry.area * (self.slide.mpp / 1000) ** 2

    @cached_property
    def objects(self) -> list[STRtree]:
        """The outlines of each class."""
        return [STRtree(self.annotations.of(name)) for name in self.classes]

    @cached_property
    def doubtful(self) -> STRtree:
        return STRtree(self.annotations.of(IGNORE))

    @cached_property
    def landmarks(self) -> STRtree:
        """Every labelled structure: ducts, tracts, vessels."""
        markup = {label_key(REGION), label_key(IGNORE)}
        return STRtree([shape.geometry for shape in self.annotations.shapes if label_key(shape.label) not in markup])

    @cached_property
    def parts(self) -> STRtree:
        """The separate pieces of `region`."""
        return STRtree(merge([self.region]))

    @cached_property
    def tissue(self) -> Geometry:
        """`region` without its larger stretches of glass."""
        if all(self.mm2(part) <= _ALL_TISSUE_MM2 for part in self.parts.geometries):
            return self.region
        return common_area(self.region, find_tissue(self.slide))

    def inside(self, shapes: STRtree) -> np.ndarray:
        """Those of `shapes` whose middle lies in `region`."""
        middles = shapely.point_on_surface(shapes.geometries)
        return shapes.geometries[np.unique(self.parts.query(middles, predicate="intersects")[0])]

    def labels(self, to_slide: Affine, side_px: int) -> np.ndarray:
        """A (classes, side, side) image of 0, 1 and UNLABELLED."""
        window = shapely.envelope(shapely.multipoints([to_slide @ (x, y) for x in (0, side_px) for y in (0, side_px)]))

        def draw(shapes: STRtree) -> np.ndarray:
            near = shapes.geometries[shapes.query(window)]
            return rasterize(shapely.clip_by_rect(near, *window.bounds), to_slide, side_px, side_px)

        labels = np.stack([draw(shapes) for shapes in self.objects]).astype(np.uint8)
        labels[:, ~draw(self.parts) | (draw(self.doubtful) & (labels[0] == 0))] = UNLABELLED
        # A file with no tract at all says nothing about tracts; one with no duct is a duct-free slide.
        labels[[i for i in range(1, len(self.classes)) if not len(self.objects[i].geometries)]] = UNLABELLED
        return labels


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
    cases = []
    for item in load_manifest(manifest, required_classes or classes, label_map, splits):
        region = shapely.box(0, 0, item.slide.width, item.slide.height)
        if outlined := item.annotations.of(REGION):
            region = common_area(region, shapely.MultiPolygon(merge(outlined)))
        cases.append(Case(item.slide, item.row.patient, item.row.split, tuple(classes), item.annotations, region))
    return cases


def data_fingerprint(cases: Sequence[Case]) -> str:
    """Equal for the same pixels, scales, labels and regions, wherever the files are and in whatever order."""
    digests = []
    for case in cases:
        shapes = [case.region, *case.objects[0].geometries, *case.doubtful.geometries]
        described = f"{fingerprint(case.slide.path)} {case.slide.mpp:.4f} {case.split}".encode()
        digests.append(hashlib.sha256(described + b"".join(shapely.to_wkb(shapes))).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]
