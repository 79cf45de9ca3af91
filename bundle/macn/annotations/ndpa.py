"""Hamamatsu NDP.view's NDPA, whose coordinates are nanometres from the centre of the glass."""

from collections.abc import Mapping
from xml.etree.ElementTree import Element

from affine import Affine

from macn.annotations.documents import number
from macn.annotations.model import Annotations, Frame
from macn.annotations.outlines import Collector, ellipse, enclosed
from macn.errors import AnnotationError

_WITHOUT_AREA = {"pin": "point", "pointer": "arrow", "linearmeasure": "ruler"}


def ndpa_transform(properties: Mapping[str, str], width: int, height: int) -> Affine | None:
    """The map from NDPA coordinates to level-0 pixels, if the slide's OpenSlide properties give one."""
    try:
        offset_x, offset_y = (float(properties[f"hamamatsu.{axis}OffsetFromSlideCentre"]) for axis in "XY")
        per_x, per_y = (1 / (1000 * float(properties[f"openslide.mpp-{axis}"])) for axis in "xy")
    except KeyError:
        return None
    return Affine(per_x, 0, width / 2 - offset_x * per_x, 0, per_y, height / 2 - offset_y * per_y)


def read_ndpa(root: Element, frame: Frame | None) -> Annotations:
    if len(root) and root.find("ndpviewstate") is None:  # other tools also call their root `annotations`
        raise AnnotationError(f"it is not NDPA: found <{root[0].tag:.40}> in <annotations>. Export GeoJSON instead.")
    if frame is None or frame.from_nanometres is None:
        raise AnnotationError(
            "NDPA positions count from the centre of the glass, which only the Hamamatsu slide records. "
            "Give it together with its original .ndpi file."
        )
    to_slide = frame.from_nanometres
    found = Collector("Hamamatsu NDPA")

    def position(point: Element) -> tuple[float, float]:
        return to_slide @ (number(point.findtext("x")), number(point.findtext("y")))

    for view in root.iterfind("ndpviewstate"):
        if (unit := view.findtext("coordformat", "nanometers").strip()) != "nanometers":
            raise AnnotationError(f"its coordinates are in {unit!r:.40}, not nanometers. Save it again in NDP.view.")
        annotation = view.find("annotation")
        if annotation is None:
            found.skip("saved view")
            continue
        kind, title = annotation.get("type", "").lower(), view.findtext("title")
        if kind == "circle":
            radius = number(annotation.findtext("radius"))
            found.add(ellipse(*position(annotation), radius * to_slide.a, radius * to_slide.e), title, None)
        elif kind != "freehand":
            found.skip(_WITHOUT_AREA.get(kind, kind), title)
        elif annotation.findtext("closed", "1").strip() == "0":
            found.skip("line", title)
        else:
            found.add(enclosed([position(point) for point in annotation.iter("point")]), title, None)
    return found.annotations()
