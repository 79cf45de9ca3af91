"""Aperio ImageScope XML."""

from xml.etree.ElementTree import Element

import shapely
from shapely import MultiPolygon, Polygon

from macn.annotations.documents import number
from macn.annotations.model import Annotations
from macn.annotations.outlines import Collector, ellipse, enclosed, joined, rectangle_or_polygon
from macn.errors import AnnotationError
from macn.geometry import polygons_of

_FREEHAND, _RECTANGLE, _ELLIPSE = "0", "1", "2"
_WITHOUT_AREA = {"3": "arrow", "4": "ruler", "5": "point"}


def read_aperio(root: Element) -> Annotations:
    found = Collector("Aperio XML")
    for position, layer in enumerate(root, 1):
        if layer.find("Regions") is None:  # other tools also call their root `Annotations`
            raise AnnotationError(
                f"it is not ImageScope's XML: found <{layer.tag:.40}> with no <Regions>. Export GeoJSON from QuPath."
            )
        _read_layer(layer, f"Layer {layer.get('Id', position)}", found)
    return found.annotations()


def _read_layer(layer: Element, default_label: str, found: Collector) -> None:
    drawn, negative = [], []
    for region in layer.iter("Region"):
        if (kind := region.get("Type", _FREEHAND)) in _WITHOUT_AREA:
            found.skip(_WITHOUT_AREA[kind], layer.get("Name") or region.get("Text"))
        elif region.get("NegativeROA") == "1":
            negative.append(_outline(region, kind))
        else:
            drawn.append((_outline(region, kind), region.get("Text", "").strip()))
    holes, used = shapely.STRtree(negative), set()
    for outline, text in drawn:
        # A region drawn wholly inside a negative one is an island in that hole.
        cuts = [index for index in holes.query(outline, "intersects") if not negative[index].covers(outline)]
        if cuts:
            used.update(cuts)
            outline = joined(polygons_of(outline.difference(shapely.union_all(holes.geometries[cuts]))))
        found.add(outline, layer.get("Name", "").strip() or text or default_label, text)
    for _ in range(len(negative) - len(used)):
        found.skip("negative region outside any other")


def _outline(region: Element, kind: str) -> Polygon | MultiPolygon:
    if kind not in (_FREEHAND, _RECTANGLE, _ELLIPSE):
        raise AnnotationError(f"it has a region of type {kind!r:.40}, unknown in ImageScope. Export GeoJSON instead.")
    vertices = [(number(vertex.get("X")), number(vertex.get("Y"))) for vertex in region.iterfind("Vertices/*")]
    if kind == _ELLIPSE and len(vertices) == 2:
        (left, top), (right, bottom) = vertices
        return ellipse((left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2)
    return rectangle_or_polygon(vertices) if kind == _RECTANGLE else enclosed(vertices)
