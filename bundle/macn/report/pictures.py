"""Pieces of a slide with outlines over them. A page draws both in level-0 pixels, so nothing has to be converted."""

import base64
import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.assessment import Assessment
from macn.analysis.findings import CANDIDATE, LEFT_OUT, TRACT_CANDIDATE, Findings
from macn.annotations import ARTERY, DUCT, DUCTULE, IGNORE, OUTSIDE, VEIN
from macn.classes import LOW_POWER_CLASSES
from macn.geometry import polygons_of, rasterize
from macn.slides import Slide, read_tissue

_OVERVIEW_MPP, _OVERVIEW_PX = 3.0, 12_000_000
_MAX_JPEG_SIDE = 16_000
_GLASS = 246
_THUMBNAIL_PX = 320
_STYLES = {
    DUCT: "duct",
    DUCTULE: "ductule",
    OUTSIDE: "outside",
    CANDIDATE: "candidate",
    ARTERY: "artery",
    VEIN: "vein",
    TRACT_CANDIDATE: "candidate-tract",
}


@dataclass(frozen=True)
class View:
    """A rectangle of a slide, in level-0 pixels."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def around(cls, geometry: Geometry, min_side: float, room: float = 1.25) -> View:
        left, top, right, bottom = geometry.bounds
        side = round(max(min_side, room * (right - left), room * (bottom - top)))
        return cls(round((left + right - side) / 2), round((top + bottom - side) / 2), side, side)

    @property
    def box(self) -> Geometry:
        return shapely.box(self.x, self.y, self.x + self.width, self.y + self.height)

    def jpeg(self, slide: Slide, side_px: int) -> bytes:
        """Never finer than the slide is."""
        side_px = max(1, min(side_px, round(self.width)))
        return encode_jpeg(slide.read(self.x, self.y, side_px, side_px, self.width * slide.mpp / side_px))


class Outlines:
    """Every outline of a result, with the style in which it is drawn."""

    def __init__(self, findings: Findings, assessment: Assessment) -> None:
        states = {tract.item.name: tract.state for tract in assessment.tracts}
        self.entries = [("doubtful", "", shape.geometry) for shape in findings.of(IGNORE)]
        self.entries += [("bridge", bridge.name, bridge.shape(findings.mpp).geometry) for bridge in assessment.bridges]
        # The small ones lie on top, where they can be clicked.
        for item in sorted(assessment.items.values(), key=lambda item: item.of_class not in LOW_POWER_CLASSES):
            style = f"tract {states[item.name]}-tract" if item.name in states else _STYLES[item.label]
            self.entries.append((style, item.name, item.shape.geometry))
        self._tree = STRtree([geometry for *_, geometry in self.entries])

    def within(self, view: View, tolerance: float, without: Iterable[str] = ()) -> list[dict[str, str]]:
        near = [self.entries[i] for i in sorted(self._tree.query(view.box))]
        return [{"style": s, "name": name, "d": svg_path(g, tolerance)} for s, name, g in near if s not in without]


@dataclass(frozen=True)
class Overview:
    """A slide at low power."""

    view: View
    rgb: np.ndarray

    def jpeg(self) -> bytes:
        return encode_jpeg(self.rgb)

    def thumbnail(self) -> bytes:
        """An upright core is laid on its side."""
        rgb = np.rot90(self.rgb) if self.view.height > self.view.width else self.rgb
        height, width = rgb.shape[:2]
        size = _THUMBNAIL_PX, max(round(_THUMBNAIL_PX * height / width), 1)
        return encode_jpeg(cv2.resize(np.ascontiguousarray(rgb), size, interpolation=cv2.INTER_AREA))


def svg_path(geometry: Geometry, tolerance: float) -> str:
    rings = shapely.get_rings(polygons_of(geometry.simplify(tolerance))) if not geometry.is_empty else []
    return "".join("M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in ring.coords[:-1]) + "Z" for ring in rings)


def overview_of(slide: Slide, findings: Findings) -> Overview:
    """The specimen and what was left out. Only they are read, so time doesn't grow with the glass."""
    area = shapely.GeometryCollection([findings.tissue, *(shape.geometry for shape in findings.of(LEFT_OUT))])
    left, top, right, bottom = area.bounds
    sides_um = np.array([right - left, bottom - top]) * slide.mpp
    mpp = max(_OVERVIEW_MPP, slide.mpp, math.sqrt(sides_um.prod() / _OVERVIEW_PX), sides_um.max() / _MAX_JPEG_SIDE)
    # A stored level that is a little coarser is many times cheaper to read.
    stored = slide.mpp * slide.header.levels[slide.level_for(1.5 * mpp)].downsample
    mpp = max(mpp, stored)
    step = mpp / slide.mpp
    x0, y0, x1, y1 = math.floor(left / step), math.floor(top / step), math.ceil(right / step), math.ceil(bottom / step)
    shown = area.simplify(2 * step).buffer(5 * step, quad_segs=1)
    canvas = np.full((y1 - y0, x1 - x0, 3), _GLASS, np.uint8)
    for to_slide, rgb in read_tissue(slide, area, mpp):
        x, y = round(to_slide.c / step) - x0, round(to_slide.f / step) - y0
        rgb = np.where(rasterize([shown], to_slide, len(rgb), len(rgb))[..., None], rgb, _GLASS)
        target = canvas[max(y, 0) : y + len(rgb), max(x, 0) : x + len(rgb)]
        target[:] = rgb[max(-y, 0) :, max(-x, 0) :][: target.shape[0], : target.shape[1]]
    return Overview(View(x0 * step, y0 * step, (x1 - x0) * step, (y1 - y0) * step), canvas)


def data_url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def encode_jpeg(rgb: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
