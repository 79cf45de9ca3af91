"""GeoJSON as QuPath reads and writes it."""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import shapely
from shapely import Polygon, affinity

from macn.annotations import limits
from macn.annotations.documents import load_json
from macn.annotations.model import Annotations, Frame, Shape, colour_of
from macn.annotations.outlines import Collector, enclosed, joined, repaired, rounded
from macn.errors import AnnotationError
from macn.files import atomic
from macn.geometry import polygons_of

FORMAT_VERSION = 1

_WITHOUT_AREA = {"Point": "point", "MultiPoint": "point", "LineString": "line", "MultiLineString": "line"}
_OLD_KINDS = {"PathCellObject": "cell", "PathTileObject": "tile"}  # Before QuPath 0.3.
_GEOMETRIES = ("Polygon", "MultiPolygon", "GeometryCollection", *_WITHOUT_AREA)


def read_geojson(path: Path, frame: Frame | None) -> Annotations:
    found = Collector("QuPath GeoJSON")
    origin = frame.origin if frame else (0, 0)
    document = load_json(path)
    for feature in _features(document):
        geometry, properties = feature.get("geometry"), feature.get("properties") or {}
        kind = properties.get("objectType", properties.get("object_type")) or _OLD_KINDS.get(str(feature.get("id")))
        if not geometry or kind == "root":
            found.skip("object without outline")
        elif kind in ("cell", "tile"):
            found.skip(kind, _class_name(properties))
        elif geometry["type"] in _WITHOUT_AREA:
            found.skip(_WITHOUT_AREA[geometry["type"]], _class_name(properties) or _text(properties.get("name")))
        else:
            area = affinity.translate(repaired(joined(_polygons(geometry))), *origin)
            found.add(area, _class_name(properties), _text(properties.get("name")), _measurements(properties))
    drawn_on = document.get("macn_slide") if isinstance(document, dict) else None
    return replace(found.annotations(), slide_fingerprint=drawn_on)


def write_geojson(
    path: Path,
    shapes: Iterable[Shape],
    origin: tuple[float, float] = (0, 0),
    notices: Sequence[str] = (),
    slide_fingerprint: str | None = None,
) -> None:
    """Write a FeatureCollection for QuPath, one object a line. `origin` is the corner of the slide's scanned area."""
    with atomic(path) as scratch, scratch.open("w", encoding="utf-8", newline="\n") as file:
        file.write(f'{{"type":"FeatureCollection","macn_format_version":{FORMAT_VERSION},')
        file.write(f'"macn_slide":{json.dumps(slide_fingerprint)},' if slide_fingerprint else "")
        file.write((f'"macn_notices":{json.dumps(list(notices))},' if notices else "") + '"features":[')
        separator = "\n"
        for shape in shapes:
            if parts := rounded(shape.geometry, origin):
                file.write(separator + json.dumps(_feature(shape, parts), separators=(",", ":"), ensure_ascii=False))
                separator = ",\n"
        file.write("\n]}\n")


def _features(node: Any, depth: int = 0) -> Iterator[dict[str, Any]]:
    """QuPath exports a collection, a plain list or one feature; scripts also export bare geometries."""
    limits.check_nesting(depth)
    kind = node.get("type") if isinstance(node, dict) else None
    if isinstance(node, list):
        for item in node:
            yield from _features(item, depth + 1)
    elif kind == "FeatureCollection":
        if node.get("macn_format_version", FORMAT_VERSION) > FORMAT_VERSION:
            raise AnnotationError(f"it has MACN format version {node['macn_format_version']}. Upgrade MACN.")
        yield from _features(node["features"], depth + 1)
    elif kind == "Feature":
        yield node
        yield from _features((node.get("properties") or {}).get("childObjects", []), depth + 1)
    elif kind in _GEOMETRIES:
        yield {"geometry": node}
    else:
        content = f"an object with the keys {list(node)[:8]}" if isinstance(node, dict) else repr(node)
        raise AnnotationError(f"it is JSON but not GeoJSON: found {content:.200}. Export GeoJSON from QuPath.")


def _polygons(geometry: dict[str, Any], depth: int = 0) -> list[Polygon]:
    limits.check_nesting(depth)
    kind = geometry["type"]
    if kind not in _GEOMETRIES:
        raise AnnotationError(f"it has a geometry of the unknown type {kind!r:.40}. Export GeoJSON from QuPath.")
    if kind == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in _polygons(part, depth + 1)]
    if kind in _WITHOUT_AREA:
        return []
    parts = [geometry["coordinates"]] if kind == "Polygon" else geometry["coordinates"]
    return [polygon for rings in parts if rings for polygon in polygons_of(enclosed(rings[0], rings[1:]))]


def _class_name(properties: dict[str, Any]) -> str | None:
    classification = properties.get("classification")
    if isinstance(classification, dict):
        classification = classification.get("name") or classification.get("names")
    return ": ".join(classification) if isinstance(classification, list) else _text(classification)


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _measurements(properties: dict[str, Any]) -> dict[str, float]:
    measurements = properties.get("measurements") or {}
    if isinstance(measurements, list):  # before QuPath 0.4
        measurements = {entry["name"]: entry.get("value") for entry in measurements}
    return _finite({name: value for name, value in measurements.items() if isinstance(value, int | float)})


def _finite(measurements: Any) -> dict[str, float]:
    return {name: float(value) for name, value in measurements.items() if math.isfinite(value)}


def _feature(shape: Shape, parts: list[Polygon]) -> dict[str, Any]:
    properties: dict[str, Any] = {
        "objectType": "annotation",
        "classification": {"name": shape.label, "color": colour_of(shape.label)},
    }
    if shape.name:
        properties["name"] = shape.name
    if shape.measurements:
        properties["measurements"] = _finite(shape.measurements)
    return {"type": "Feature", "geometry": shapely.geometry.mapping(joined(parts)), "properties": properties}
