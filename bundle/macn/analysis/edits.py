"""What a reviewer can do to a slide's objects. Each action becomes one correction."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import shapely
from shapely import Geometry, LineString, MultiPolygon, Polygon
from shapely.ops import split

from macn.analysis.assessment import Assessment
from macn.analysis.corrections import BILIARY, SIGN_OFF, SITES, Correction, rivals_of
from macn.analysis.findings import Findings, FreeNames
from macn.analysis.items import Item
from macn.analysis.tracts import NEAR_TRACT_UM
from macn.annotations import KNOWN_CLASSES, TRACT, Shape
from macn.classes import TUBES
from macn.errors import ConfigError
from macn.geometry import polygons_of

_MIN_AREA_UM2 = 10
_MAX_MERGE_GAP_UM = {TUBES: 100, SITES: 500}


@dataclass(frozen=True)
class Editor:
    """Makes corrections to an assessment, and stores none. `is_cut` judges the outline of a tract."""

    findings: Findings
    assessment: Assessment
    is_cut: Callable[[Geometry], bool]

    def item(self, name: str) -> Item:
        if name not in self.assessment.items:
            raise ConfigError(f"There is no object '{name}' on this slide.")
        return self.assessment.items[name]

    def confirm(self, name: str) -> Correction:
        """Accept an object as it stands. A tract is accepted with all that is in it, and has nothing else."""
        item = self.item(name)
        if item.of_class != TRACT:
            return self._replacing("confirm", [item], [self._own(item)])
        own = [tube for tube in self._tubes() if self.assessment.tract_of.get(tube.name) == name]
        area = self._reach_of(item, {tube.name for tube in own})
        counted = [self._own(tube) for tube in own if not tube.is_candidate]
        looked = {**dict.fromkeys(SITES, item.shape.geometry), **dict.fromkeys(TUBES, area)}
        return Correction(looked, [self._own(item, unsure=0), *counted], "confirm")

    def cannot_tell(self, name: str) -> Correction:
        tract = self._tract(name)
        return self._replacing("can't tell", [tract], [self._own(tract, unsure=1)])

    def toggle_cut(self, name: str) -> Correction:
        tract = self._tract(name)
        return self._replacing("cut or whole", [tract], [self._own(tract, cut=1 - tract.shape.measurements["cut"])])

    def delete(self, names: Sequence[str]) -> Correction:
        return self._replacing("delete", [self.item(name) for name in names], [])

    def set_class(self, names: Sequence[str], label: str) -> Correction:
        items = [self.item(name) for name in names]
        names_left = self._free_names()
        changed = [
            self._own(item) if item.of_class == label else self._new(label, item.shape.geometry, names_left)
            for item in items
        ]
        return self._replacing("change class", items, changed)

    def add(self, label: str, outline: Geometry, is_rough: bool = False) -> Correction:
        """A rough outline marks where an object is, and says nothing of where it ends."""
        shape = self._new(label, outline, self._free_names())
        shape = replace(shape, measurements={**shape.measurements, "rough": 1}) if is_rough else shape
        return Correction(dict.fromkeys(rivals_of(label), outline), [shape], "add")

    def redraw(self, name: str, outline: Geometry) -> Correction:
        item = self.item(name)
        return self._replacing("redraw", [item], [replace(self._new(item.of_class, outline), name=name)])

    def merge(self, names: Sequence[str]) -> Correction:
        """One object in the place of several, with what lies between them. It has the class and name of the first."""
        items = [self.item(name) for name in dict.fromkeys(names)]
        family = rivals_of(items[0].of_class) if items else ()
        if len(items) < 2 or any(item.of_class not in family for item in items):
            raise ConfigError("Select two or more objects of one kind to merge: hold Shift and click each.")
        outlines = [item.shape.geometry for item in items]
        whole = outlines[0]
        for outline in sorted(outlines[1:], key=outlines[0].distance):
            if (gap := whole.distance(outline)) * self.findings.mpp > _MAX_MERGE_GAP_UM[family]:
                raise ConfigError(f"These are {gap * self.findings.mpp:.0f} µm apart, too far to be one object.")
            whole = (whole | outline).convex_hull if family == TUBES else _bridged(whole, outline)
        return self._replacing("merge", items, [replace(self._new(items[0].of_class, whole), name=items[0].name)])

    def split(self, name: str, line: LineString) -> Correction:
        item, names_left = self.item(name), self._free_names()
        parts = sorted(polygons_of(split(item.shape.geometry, line)), key=lambda part: -part.area)
        parts = [part for part in parts if part.area * self.findings.mpp**2 >= _MIN_AREA_UM2]
        if len(parts) < 2:
            raise ConfigError(f"Draw the line right across {name}, from outside to outside.")
        largest = replace(self._new(item.of_class, parts[0]), name=name)
        return self._replacing(
            "split", [item], [largest, *(self._new(item.of_class, p, names_left) for p in parts[1:])]
        )

    def sign_off(self) -> Correction:
        """Signing says that the section has no other tract."""
        if waiting := self.assessment.headline.waiting:
            names = ", ".join(item.name for item in waiting[:8]) + (", ..." if waiting[8:] else "")
            raise ConfigError(f"It can't be signed off until these are reviewed: {names}.")
        return self._whole_section([TRACT], SIGN_OFF)

    def finish(self) -> Correction:
        """Keep a finished review as it is, whatever another model finds."""
        return replace(self._whole_section([TRACT, *BILIARY], "finished"), is_inferred=True)

    def _whole_section(self, classes: Sequence[str], action: str) -> Correction:
        section = self.assessment.headline
        kept = [item for item in section.items if item.label in classes and (item.by_person or item.label == TRACT)]
        outlines = [*(piece.outline for piece in section.pieces), *(item.shape.geometry for item in kept)]
        return Correction(dict.fromkeys(classes, shapely.union_all(outlines)), list(map(self._own, kept)), action)

    def _tubes(self) -> list[Item]:
        return [item for item in self.assessment.items.values() if item.of_class in TUBES]

    def _reach_of(self, tract: Item, own_tubes: set[str]) -> Geometry:
        """A tract with its margin, less the other tracts and their tubes."""
        around = tract.shape.geometry.buffer(NEAR_TRACT_UM / self.findings.mpp, quad_segs=3)
        rivals = [item for item in self.assessment.items.values() if item.name not in (tract.name, *own_tubes)]
        near = shapely.intersects(around, [item.shape.geometry for item in rivals]) if rivals else np.empty(0, bool)
        others = [item.shape.geometry for item, is_near in zip(rivals, near, strict=True) if is_near]
        own = [self.item(name).shape.geometry for name in own_tubes]
        return shapely.union_all([around.difference(shapely.union_all(others)), tract.shape.geometry, *own])

    def _tract(self, name: str) -> Item:
        if (item := self.item(name)).of_class != TRACT:
            raise ConfigError(f"{name} is no portal tract.")
        return item

    def _free_names(self) -> FreeNames:
        return FreeNames([*self.assessment.items, *(shape.name for shape in self.findings.shapes)])

    def _own(self, item: Item, **facts: float) -> Shape:
        """An item as a person's object, which counts whatever the model made of it."""
        return replace(item.shape, label=item.of_class, measurements={**item.shape.measurements, **facts})

    def _new(self, label: str, outline: Geometry, names: FreeNames | None = None) -> Shape:
        if label not in KNOWN_CLASSES:
            raise ConfigError(f"There is no class '{label}'. Give one of {', '.join(KNOWN_CLASSES)}.")
        if outline.area * self.findings.mpp**2 < _MIN_AREA_UM2:
            raise ConfigError("That outline is too small. Zoom in, and draw round the object.")
        facts = {"cut": int(self.is_cut(outline))} if label == TRACT else {}
        return Shape(label, outline, facts, names.next_for(label) if names else None)

    def _replacing(self, action: str, items: Sequence[Item], shapes: Sequence[Shape]) -> Correction:
        """The items give way to the shapes, and so does whatever of their kind lies under the shapes."""
        if not items:
            raise ConfigError("Nothing is selected. Click an outline first.")
        places = [(item.of_class, item.shape.geometry) for item in items]
        families = {rivals_of(name) for name, _ in places}
        places += [(shape.label, shape.geometry) for shape in shapes if rivals_of(shape.label) in families]
        return Correction(_looked(places), shapes, action)


def _looked(places: Iterable[tuple[str, Geometry]]) -> Mapping[str, Geometry]:
    by_class: dict[str, list[Geometry]] = {}
    for name, outline in places:
        for rival in rivals_of(name):
            by_class.setdefault(rival, []).append(outline)
    return {name: shapely.union_all(outlines) for name, outlines in by_class.items()}


def _bridged(first: Geometry, second: Geometry) -> Geometry:
    """Two outlines with the gap between their nearest parts filled."""
    reach = 1.5 * first.distance(second) + min(first.area, second.area) ** 0.5 / 4
    facing = shapely.union_all([first & second.buffer(reach), second & first.buffer(reach)])
    parts = polygons_of(shapely.union_all([first, second, facing.convex_hull]))
    return Polygon(parts[0].exterior) if len(parts) == 1 else MultiPolygon(parts)
