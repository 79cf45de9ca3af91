"""What every label format is read into."""

import hashlib
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from affine import Affine
from shapely import MultiPolygon, Polygon, affinity

DUCT = "Bile duct"
TRACT = "Portal tract"
VEIN = "Central vein"
DUCTULE = "Ductule"
ARTERY = "Artery"
REGION = "Region*"
IGNORE = "Ignore*"
UNCLASSIFIED = "Unclassified"

_COLOURS = {DUCT: (0, 200, 80), TRACT: (255, 170, 0), REGION: (0, 0, 180), IGNORE: (180, 180, 180)}


@lru_cache(maxsize=1024)
def label_key(name: str) -> str:
    """The form in which class names are compared: no case, spacing, word separators or QuPath's closing `*`."""
    # A final hyphen stays: `CK7-` is not `CK7`.
    return re.sub(r"[\s_]|-(?=\w)", "", unicodedata.normalize("NFKC", name).casefold()).rstrip("*")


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


@dataclass(frozen=True)
class Annotations:
    """The objects of one label file, and counts by kind of what it holds that encloses no area."""

    shapes: Sequence[Shape] = ()
    skipped: Mapping[str, int] = field(default_factory=dict)
    format: str = ""

    def of(self, label: str) -> list[Polygon | MultiPolygon]:
        """The outlines of a class and of its subclasses."""
        key = label_key(label)
        return [shape.geometry for shape in self.shapes if key in _keys(shape.label)]

    def renamed(self, label_map: Mapping[str, str]) -> "Annotations":
        """A copy in which each class named by a key of `label_map` is called by that key's value."""
        names = {label_key(str(old)): new for old, new in label_map.items()}

        def rename(shape: Shape) -> Shape:
            own, base = _keys(shape.label)
            return replace(shape, label=names.get(own, names.get(base, shape.label)))

        return replace(self, shapes=tuple(map(rename, self.shapes)))

    def shifted(self, x: float, y: float) -> "Annotations":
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
