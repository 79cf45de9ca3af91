"""What every label format is read into."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from affine import Affine
from shapely import MultiPolygon, Polygon, STRtree, affinity

from macn.geometry import polygons_of

DUCT = "Bile duct"
TRACT = "Portal tract"
VEIN = "Central vein"
DUCTULE = "Ductule"
ARTERY = "Artery"
REGION = "Region*"
IGNORE = "Ignore*"
REJECTED = "Rejected*"
OUTSIDE = "Biliary profile outside tracts"
"""What a model takes for a duct, away from any tract. It is listed apart, and not counted."""
UNCLASSIFIED = "Unclassified"

KNOWN_CLASSES = (DUCT, DUCTULE, ARTERY, TRACT, VEIN)

_PLURALS = {
    "bileducts": "bileduct",
    "ductules": "ductule",
    "arteries": "artery",
    "portaltracts": "portaltract",
    "centralveins": "centralvein",
}
# Parts of one outline that are this close are one object: a stroke that crosses itself leaves such parts.
_SAME_OBJECT_PX = 2
_COLOURS = {DUCT: (0, 200, 80), TRACT: (255, 170, 0), REGION: (0, 0, 180), IGNORE: (180, 180, 180)}


@lru_cache(maxsize=1024)
def label_key(name: str) -> str:
    """The form in which class names are compared: no case, spacing, word separators or QuPath's closing `*`.

    The plural of a known class is that class.
    """
    # A final hyphen stays: `CK7-` is not `CK7`.
    key = re.sub(r"[\s_]|-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold()).rstrip("*")
    return _PLURALS.get(key, key)


def known_class(label: str) -> str | None:
    """The known class that a label is, or is a kind of."""
    return next((name for name in KNOWN_CLASSES if label_key(name) in _keys(label)), None)


def colour_of(label: str) -> tuple[int, ...]:
    """The RGB colour in which a class is exported, the same in every file."""
    known = {label_key(name): colour for name, colour in _COLOURS.items()}
    return known.get(label_key(label)) or tuple(hashlib.sha256(label_key(label).encode()).digest()[:3])


def _keys(label: str) -> tuple[str, str]:
    """The keys of a class and of its base: QuPath's `Bile duct: Damaged` is a kind of `Bile duct`."""
    return label_key(label), label_key(label.partition(":")[0])


@dataclass(frozen=True)
class Shape:
    """One object. Its geometry is valid, and may have holes and several parts."""

    label: str
    geometry: Polygon | MultiPolygon
    measurements: Mapping[str, float] = field(default_factory=dict, hash=False)
    name: str | None = None


def _parts(shape: Shape) -> list[Shape]:
    if isinstance(shape.geometry, Polygon):
        return [shape]
    parts = STRtree(shape.geometry.geoms)
    groups = polygons_of(shape.geometry.buffer(_SAME_OBJECT_PX / 2, join_style="mitre"))
    members = [list(parts.geometries[sorted(parts.query(group, "intersects"))]) for group in groups]
    return [replace(shape, geometry=each[0] if len(each) == 1 else MultiPolygon(each)) for each in members]


@dataclass(frozen=True)
class Annotations:
    """The objects of one label file, and counts by kind of what it holds that is no object.

    `skipped_classes` are the classes of the points, lines and cells among those.
    `slide_fingerprint` is that of the scan on which they were drawn, if the file says.
    """

    shapes: Sequence[Shape] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)
    format: str = ""
    skipped_classes: frozenset[str] = frozenset()
    slide_fingerprint: str | None = None

    def of(self, label: str) -> list[Polygon | MultiPolygon]:
        """The outlines of a class and of its subclasses."""
        key = label_key(label)
        return [shape.geometry for shape in self.shapes if key in _keys(shape.label)]

    def renamed(self, label_map: Mapping[str, str]) -> Annotations:
        """A copy in which each class named by a key of `label_map` is called by that key's value."""
        names = {label_key(str(old)): new for old, new in label_map.items()}

        def rename(label: str) -> str:
            own, base = _keys(label)
            return names.get(own, names.get(base, label))

        shapes = tuple(replace(shape, label=rename(shape.label)) for shape in self.shapes)
        return replace(self, shapes=shapes, skipped_classes=frozenset(map(rename, self.skipped_classes)))

    def as_objects(self) -> Annotations:
        """A copy with one shape for each object of a known class.

        Merged outlines are taken apart. An outline within another of its class is a part of that one.
        """
        shapes = [part for shape in self.shapes for part in (_parts(shape) if known_class(shape.label) else [shape])]
        classes = [known_class(shape.label) for shape in shapes]
        known = [index for index, name in enumerate(classes) if name]
        outlines = [shapes[index].geometry for index in known]
        inner_parts = set()
        for first, second in STRtree(outlines).query(outlines, "intersects").T.tolist() if known else ():
            inner, outer = outlines[first], outlines[second]
            is_smaller = (inner.area, second) < (outer.area, first)  # Of two copies, the first stays.
            is_same_class = classes[known[first]] == classes[known[second]]
            if is_same_class and is_smaller and inner.intersection(outer).area > 0.9 * inner.area:
                inner_parts.add(known[first])
        return replace(self, shapes=tuple(shape for index, shape in enumerate(shapes) if index not in inner_parts))

    def shifted(self, x: float, y: float) -> Annotations:
        return replace(self, shapes=[replace(s, geometry=affinity.translate(s.geometry, x, y)) for s in self.shapes])

    def summary(self) -> dict[str, dict[str, float]]:
        """Each class's `count` and `area_px`, under its standard spelling or else the first one in the file."""
        spelling = {label_key(name): name for name in _COLOURS}
        totals: dict[str, dict[str, float]] = {}
        for shape in self.shapes:
            name = spelling.setdefault(label_key(shape.label), shape.label)
            total = totals.setdefault(name, {"count": 0, "area_px": 0.0})
            total["count"] += 1
            total["area_px"] += shape.geometry.area
        return totals


@dataclass(frozen=True)
class Frame:
    """What a reader must know of the slide to put labels on it."""

    width: int
    height: int
    mpp: float | None = None
    origin: tuple[float, float] = (0, 0)
    """The corner of the scanned area, from which QuPath counts."""
    from_nanometres: Affine | None = None
    """The map from NDPA coordinates to level-0 pixels: see `ndpa_transform`."""
