"""ASAP XML, which MONAI Label's viewers also speak."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import scipy
from shapely import Geometry, Polygon

from macn.annotations import limits
from macn.annotations.documents import load_xml, number
from macn.annotations.model import Annotations, Shape, colour_of, known_class
from macn.annotations.outlines import Collector, ellipse, enclosed, rectangle_or_polygon, rounded
from macn.errors import AnnotationError
from macn.files import atomic

_WITHOUT_AREA = {"dot": "point", "pointset": "point", "measurement": "ruler", "line": "line", "polyline": "line"}


def read_asap(root: Element) -> Annotations:
    found = Collector("ASAP XML")
    parents = {group.get("Name", ""): group.get("PartOfGroup", "") for group in root.iter("Group")}
    for annotation in root.iter("Annotation"):
        group, name = annotation.get("PartOfGroup", "None"), annotation.get("Name", "")
        label = None if group == "None" else _class_of(group, parents)
        kind = annotation.get("Type", "Polygon").lower()
        if kind in _WITHOUT_AREA:
            found.skip(_WITHOUT_AREA[kind], label or name)
            continue
        if kind not in ("polygon", "spline", "rectangle", "none", "ellipse", "geometry"):
            raise AnnotationError(
                f"it has an ASAP annotation of the unknown type {kind!r:.40}. Redraw it as a polygon."
            )
        points = sorted(annotation.iter("Coordinate"), key=lambda point: number(point.get("Order", "0")))
        vertices = [(number(point.get("X")), number(point.get("Y"))) for point in points]
        has_own_name = name != group and not re.fullmatch(r"Annotation \d+", name)
        found.add(_area(kind, vertices), label, name if has_own_name else None)
    return found.annotations()


def submitted_box(path: Path) -> list[int] | None:
    """The x, y, width and height from which MONAI Label's QuPath extension counts the file's positions, if it says."""
    listed = load_xml(path).find("Annotations") if path.suffix.lower() == ".xml" else None
    box = [round(number(listed.get(key, "0"))) for key in "XYWH"] if listed is not None else [0] * 4
    return box if min(box[2:]) > 0 else None


def _class_of(group: str, parents: Mapping[str, str]) -> str:
    """A group within a known class is a kind of that class, unless it is a known class itself."""
    ancestor = group
    for _ in range(limits.MAX_NESTING):
        if known_class(ancestor):
            return group if ancestor == group else f"{ancestor}: {group}"
        ancestor = parents.get(ancestor, "")
    return group


def _area(kind: str, vertices: list[tuple[float, float]]) -> Geometry:
    """Ellipses and geometries are what MONAI Label's QuPath extension adds to ASAP's own types."""
    if kind == "rectangle":
        return rectangle_or_polygon(vertices)
    if kind == "ellipse" and vertices:
        low, high = np.min(vertices, axis=0), np.max(vertices, axis=0)
        return ellipse(*(high + low) / 2, *(high - low) / 2)
    if kind != "geometry":
        return enclosed(vertices)
    # Closed rings follow each other, outlines and holes alike.
    area, ring = Polygon(), list[tuple[float, float]]()
    for vertex, _ in groupby(vertices):
        ring.append(vertex)
        if len(ring) > 1 and vertex == ring[0]:
            area, ring = area.symmetric_difference(enclosed(ring)), []
    return area.symmetric_difference(enclosed(ring))


def asap_xml(shapes: Iterable[Shape], notices: Sequence[str] = ()) -> str:
    """The shapes as ASAP XML: a group for each class, and a polygon for each part of a shape."""
    root = Element("ASAP_Annotations")
    annotations, groups = SubElement(root, "Annotations"), SubElement(root, "AnnotationGroups")
    if notices:
        annotations.set("Description", " ".join(notices))
    colours: dict[str, str] = {}
    for shape in shapes:
        colour = colours.setdefault(shape.label, "#" + bytes(colour_of(shape.label)).hex())
        for part in rounded(shape.geometry):
            # ASAP takes the class from the group, and MONAI Label's viewers from the name.
            annotation = SubElement(
                annotations, "Annotation", Name=shape.label, Type="Polygon", PartOfGroup=shape.label, Color=colour
            )
            coordinates = SubElement(annotation, "Coordinates")
            for order, (x, y) in enumerate(_single_ring(part).tolist()):
                SubElement(coordinates, "Coordinate", Order=str(order), X=str(x), Y=str(y))
    for label, colour in colours.items():
        SubElement(SubElement(groups, "Group", Name=label, PartOfGroup="None", Color=colour), "Attributes")
    indent(root, "\t")
    return f'<?xml version="1.0"?>\n{tostring(root, encoding="unicode")}\n'


def write_asap(path: Path, shapes: Iterable[Shape], notices: Sequence[str] = ()) -> None:
    with atomic(path) as scratch:
        scratch.write_text(asap_xml(shapes, notices), encoding="utf-8", newline="\n")


def _single_ring(polygon: Polygon) -> np.ndarray:
    """ASAP has no holes, so the outline goes to each one, round it and back along a slit of no width."""
    ring = np.array(polygon.exterior.coords)[:-1]
    for interior in polygon.interiors:
        hole = np.array(interior.coords)[:-1]
        distances, nearest = scipy.spatial.KDTree(hole).query(ring)
        leave = int(distances.argmin())
        hole = np.roll(hole, -nearest[leave], axis=0)
        ring = np.concatenate([ring[: leave + 1], hole, hole[:1], ring[leave:]])
    return ring
