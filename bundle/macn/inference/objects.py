"""Deciding which outlines are objects, by their size, confidence, neighbours and rivals."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.findings import CANDIDATE, TRACT_CANDIDATE
from macn.analysis.tracts import NEAR_TRACT_UM
from macn.annotations import DUCT, KNOWN_CLASSES, OUTSIDE, TRACT, VEIN, Shape
from macn.classes import LOW_POWER_CLASSES, TUBES, ClassRule
from macn.geometry import polygons_of
from macn.inference.class_map import MAX_HOLE_UM2, filled
from macn.inference.prediction import Prediction
from macn.model import Model

_CANDIDATE_THRESHOLD = 0.2


def find_objects(prediction: Prediction, model: Model[Any], name: str | None = None) -> list[Shape]:
    """The objects of one class, by default the main one, in level-0 pixels and top to bottom."""
    return ObjectFinder(prediction, model).objects(name or model.main_class)


class ObjectFinder:
    """Applies a model's rules to a prediction.

    Args:
        tracts: the user's own outlines, in place of the model's.
    """

    def __init__(self, prediction: Prediction, model: Model[Any], tracts: Sequence[Geometry] | None = None) -> None:
        self.prediction, self.model, self.given_tracts = prediction, model, tracts
        self.rules, self.mpp = model.all_rules, prediction.slide.mpp
        self._plausible_outlines: dict[tuple[ClassRule, ...], list[Shape]] = {}

    def with_rule(self, rule: ClassRule) -> ObjectFinder:
        """A finder with another rule for one class, which shares this one's work."""
        other = ObjectFinder(self.prediction, self.model.with_rules({rule.name: rule}), self.given_tracts)
        other._plausible_outlines = self._plausible_outlines
        return other

    def objects(self, name: str) -> list[Shape]:
        """What is counted of one class."""
        shapes = self._by_place(self._confident(name), self.rules[name])[0]
        return self._central(shapes) if name == VEIN else shapes

    def counted(self) -> list[Shape]:
        """The objects of every class."""
        return [shape for name in self.rules for shape in self.objects(name)]

    def structures(self) -> list[Shape]:
        """All that a report shows: what is counted, biliary profiles outside tracts, and candidates for a reviewer."""
        main = self.model.main_class
        rule, confident = self.rules[main], self._confident(main)
        inside, outside = self._by_place(confident, rule)
        others = [shape for name in self.rules if name != main for shape in self.objects(name)]
        tubes = STRtree([shape.geometry for shape in (*confident, *others) if shape.label in (main, *TUBES)])
        weak = self._plausible(replace(rule, threshold=min(rule.threshold, _CANDIDATE_THRESHOLD), rivals=()))
        weak = [shape for shape in self._by_place(weak, rule)[0] if not len(tubes.query(shape.geometry, "intersects"))]
        # A model for a class of the user's own reports that class as its ducts.
        label = main if main in KNOWN_CLASSES else DUCT
        groups = {label: inside, OUTSIDE: outside, CANDIDATE: weak, TRACT_CANDIDATE: self._tract_candidates()}
        return [replace(shape, label=name) for name, shapes in groups.items() for shape in shapes] + others

    def _confident(self, name: str) -> list[Shape]:
        rule = self.rules[name]
        outlines = self._plausible(rule)
        bonus = rule.tube_bonus * self._hold_a_tube(outlines) if rule.tube_bonus else np.zeros(len(outlines))
        return [s for s, extra in zip(outlines, bonus, strict=True) if _confidence(s) + extra >= rule.min_confidence]

    def _tract_candidates(self) -> list[Shape]:
        """Those that would count if they held a duct. Left out unseen, they would hide duct loss."""
        if TRACT not in self.rules or self.given_tracts is not None:
            return []
        rule, counted = self.rules[TRACT], {id(shape) for shape in self._confident(TRACT)}
        short = [shape for shape in self._plausible(rule) if id(shape) not in counted]
        return [shape for shape in short if _confidence(shape) + rule.tube_bonus >= rule.min_confidence]

    def _hold_a_tube(self, outlines: list[Shape]) -> np.ndarray:
        """For each outline, whether a duct, ductule or artery lies in it."""
        tubes = [shape.geometry for name in TUBES if name in self.rules for shape in self._plausible(self.rules[name])]
        middles = STRtree(shapely.point_on_surface(tubes))
        return np.array([len(middles.query(shape.geometry, "contains")) > 0 for shape in outlines], bool)

    def _by_place(self, shapes: list[Shape], rule: ClassRule) -> tuple[list[Shape], list[Shape]]:
        """The shapes that lie where their class belongs, and the others."""
        if not rule.in_tracts or (tract_outlines := self._tract_outlines()) is None:
            return shapes, []
        tracts = STRtree(tract_outlines)
        inside: list[Shape] = []
        outside: list[Shape] = []
        for shape in shapes:
            near = tracts.query(shape.geometry.centroid, "dwithin", NEAR_TRACT_UM / self.mpp)
            (inside if len(near) else outside).append(shape)
        return inside, outside

    def _tract_outlines(self) -> Sequence[Geometry] | None:
        """The user's tracts, or else those that are counted. None if nobody has looked for any."""
        if self.given_tracts is not None or TRACT not in self.rules:
            return self.given_tracts
        return [tract.geometry for tract in self._confident(TRACT)]

    def _central(self, veins: list[Shape]) -> list[Shape]:
        """To a network, glass and a portal vein look like the inside of a central vein."""
        tissue, tracts = self.prediction.find_tissue(), shapely.union_all(self._tract_outlines() or [])
        return [vein for vein in veins if ((vein.geometry & tissue) - tracts).area > vein.geometry.area / 2]

    def _plausible(self, rule: ClassRule) -> list[Shape]:
        """The outlines of the right size and kind, on tissue, that no rival class has a better claim to."""
        # A ductule is an outline of the duct output in which the ductule output is high too.
        source = self.rules.get(rule.kind_of or "", rule)
        kinds = [kind for kind in self.rules.values() if kind.kind_of == source.name]
        key = tuple(replace(each, min_confidence=0.0, tube_bonus=0.0) for each in (rule, source, *kinds))
        if key not in self._plausible_outlines:
            outlines = self.prediction.outlines(source.name, source.threshold)
            outlines = [shape for shape in outlines if self._area_um2(shape) >= rule.min_area_um2]
            for kind in kinds:
                is_of_kind = self._means(kind.name, outlines) > kind.threshold
                outlines = list(compress(outlines, is_of_kind == (kind.name == rule.name)))
            for rival in rule.rivals:
                if rival in self.rules:
                    outlines = list(
                        compress(outlines, self._means(rival, outlines) <= list(map(_confidence, outlines)))
                    )
            outlines = [shape for shape in self._on_tissue(outlines, rule) if rule.allows_area(self._area_um2(shape))]
            self._plausible_outlines[key] = [replace(self._smoothed(shape), label=rule.name) for shape in outlines]
        return self._plausible_outlines[key]

    def _means(self, name: str, outlines: list[Shape]) -> np.ndarray:
        return self.prediction.map(name).means_in([shape.geometry for shape in outlines])

    def _on_tissue(self, outlines: list[Shape], rule: ClassRule) -> list[Shape]:
        if not rule.min_tissue_share or not outlines:
            return outlines
        tissue, kept = self.prediction.find_tissue(), []
        shapely.prepare(tissue)
        for shape in outlines:
            if tissue.covers(shape.geometry):
                kept.append(shape)
                continue
            # A large lumen is a hole in the tissue, and part of what surrounds it.
            parts = [filled(part, MAX_HOLE_UM2 / self.mpp**2) for part in polygons_of(shape.geometry & tissue)]
            if parts and sum(shapely.area(parts)) >= rule.min_tissue_share * shape.geometry.area:
                # The tissue's outline is too coarse to trim a duct by.
                trimmed = shapely.union_all(parts) if rule.name in LOW_POWER_CLASSES else shape.geometry
                kept.append(replace(shape, geometry=trimmed))
        return kept

    def _smoothed(self, shape: Shape) -> Shape:
        """Without the steps of its pixels, but for the main class, whose outlines give the mask back exactly."""
        if shape.label == self.model.main_class:
            return shape
        return replace(shape, geometry=shape.geometry.simplify(self.prediction.map(shape.label).step))

    def _area_um2(self, shape: Shape) -> float:
        return round(shape.geometry.area * self.mpp**2, 6)


def _confidence(shape: Shape) -> float:
    return shape.measurements["confidence"]
