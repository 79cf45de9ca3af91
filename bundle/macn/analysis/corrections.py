"""What people have said of a slide: for each class where they looked, and what is there.

A correction holds its own outlines, so it keeps its meaning when the slide is segmented again by another model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.findings import CANDIDATE, TRACT_CANDIDATE
from macn.analysis.pieces import SectionChoice
from macn.annotations import DUCT, DUCTULE, IGNORE, OUTSIDE, TRACT, Shape, known_class
from macn.classes import LOW_POWER_CLASSES, TUBES

BILIARY = (DUCT, DUCTULE)
SITES = LOW_POWER_CLASSES
SIGN_OFF = "sign-off"

# A model's outline is the same thing as a corrected one that it holds, unless it is this many times as large.
_MAX_GROWTH = 10
_STANDS_FOR = {OUTSIDE: DUCT, CANDIDATE: DUCT, TRACT_CANDIDATE: TRACT}


def class_of(label: str) -> str:
    """The class of an outline, also if it is only a candidate for that class, or of a subclass."""
    return _STANDS_FOR.get(label) or known_class(label) or label


def rivals_of(name: str) -> tuple[str, ...]:
    """The classes of which one place can hold only one, `name` among them."""
    return next((family for family in (TUBES, SITES) if name in family), (name,))


@dataclass(frozen=True)
class Correction:
    """Wherever `looked` has an area for a class, that class has `objects` there and nothing else.

    Attributes:
        action: what was done, in a word or two.
        is_inferred: whether the areas follow from a finished review, and weren't looked at. They teach no model.
        withdrawn: who took it back and when, if anybody did.
    """

    looked: Mapping[str, Geometry]
    objects: Sequence[Shape] = ()
    action: str = ""
    who: str = ""
    when: str = ""
    id: str = ""
    is_inferred: bool = False
    withdrawn: str | None = None


@dataclass(frozen=True)
class Reading:
    """All that has been decided about a slide, oldest first. A later correction goes before an earlier one."""

    history: Sequence[Correction] = ()
    sections: SectionChoice = field(default_factory=SectionChoice)

    @cached_property
    def corrections(self) -> list[Correction]:
        """Those that have not been withdrawn."""
        return [correction for correction in self.history if not correction.withdrawn]

    @property
    def sign_off(self) -> Correction | None:
        return next((correction for correction in self.corrections if correction.action == SIGN_OFF), None)

    @cached_property
    def objects(self) -> list[Shape]:
        """What people have outlined or confirmed, less what a later correction has replaced."""
        made = [(age, shape) for age, correction in enumerate(self.corrections) for shape in correction.objects]
        shapes = [shape for _, shape in made]
        latest = self._latest_look(shapes)
        kept = [shape for (age, shape), last in zip(made, latest, strict=True) if last <= age and shape.label != IGNORE]
        doubts = [self._doubt_left(shape, age) for age, shape in made if shape.label == IGNORE]
        return kept + [shape for shape in doubts if shape.geometry.area > 1]

    def overrules(self, found: Sequence[Shape]) -> np.ndarray:
        """For each of a model's outlines, whether somebody has said what is in its place."""
        overruled = self._latest_look(found) >= 0
        for name, (areas, _) in self._areas.items():
            indices = [
                index for index, shape in enumerate(found) if not overruled[index] and class_of(shape.label) == name
            ]
            outlines = np.array([found[index].geometry for index in indices], object)
            own, area = areas.query(outlines, "intersects")
            sizes = shapely.area(areas.geometries[area])
            is_held = shapely.area(shapely.intersection(outlines[own], areas.geometries[area])) > sizes / 2
            has_grown = is_held & (shapely.area(outlines[own]) <= _MAX_GROWTH * sizes)
            overruled[np.array(indices, int)[own[has_grown]]] = True
        return overruled

    def has_looked_at(self, outline: Geometry, name: str) -> bool:
        """Whether all objects of a class are known in nearly all of an outline."""
        if name not in self._areas:
            return False
        areas = self._areas[name][0]
        if len(areas.query(outline, "covered_by")):
            return True
        near = areas.geometries[areas.query(outline)]
        return outline.difference(shapely.union_all(near)).area < 0.05 * outline.area

    def has_touched(self, outline: Geometry, name: str) -> bool:
        """Whether anybody has looked for a class in any part of an outline."""
        return name in self._areas and len(self._areas[name][0].query(outline, "intersects")) > 0

    @cached_property
    def _areas(self) -> dict[str, tuple[STRtree, np.ndarray]]:
        """For each class, the areas that were looked at, and the position of the correction that each is from."""
        by_class: dict[str, dict[int, Geometry]] = {}
        for age, correction in enumerate(self.corrections):
            for name, area in correction.looked.items():
                by_class.setdefault(name, {})[age] = area
        return {name: (STRtree(list(areas.values())), np.array(list(areas))) for name, areas in by_class.items()}

    def _latest_look(self, shapes: Sequence[Shape]) -> np.ndarray:
        """For each shape, the position of the last correction that speaks of its class at its middle, or -1."""
        latest = np.full(len(shapes), -1)
        classes = np.array([class_of(shape.label) for shape in shapes], object)
        middles = shapely.point_on_surface(np.array([shape.geometry for shape in shapes], object))
        for name, (areas, ages) in self._areas.items():
            indices = np.flatnonzero(classes == name)
            area, own = STRtree(middles[indices]).query(areas.geometries, "intersects")
            np.maximum.at(latest, indices[own], ages[area])
        return latest

    def _doubt_left(self, doubt: Shape, age: int) -> Shape:
        """A doubtful area has no middle to go by, so it loses the parts that were looked at later."""
        later = [correction.looked[DUCT] for correction in self.corrections[age + 1 :] if DUCT in correction.looked]
        near = [area for area in later if area.intersects(doubt.geometry)]
        return Shape(IGNORE, doubt.geometry.difference(shapely.union_all(near)) if near else doubt.geometry)
