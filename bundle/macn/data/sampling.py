"""Where training patches are centred: choose a kind of place, then a shape, then a point."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import shapely
from shapely import Geometry

from macn.annotations import ARTERY, DUCT, DUCTULE, TRACT, VEIN
from macn.data.case import Case
from macn.geometry import common_area, polygons_of, random_point, with_middle_in

_NEAR_UM = 60
_LOOK_ALIKES = {DUCT: (DUCTULE, ARTERY), TRACT: (VEIN,)}

Place = tuple[int, float, float]
"""The index of a case, and an (x, y) on its slide."""


class _Pool:
    """Shapes of all slides, one of which is drawn by weight in a time that doesn't grow with their number."""

    def __init__(self, shapes: list[tuple[Case, Geometry]], area_power: float, balance: float) -> None:
        self.shapes = shapes
        weights = np.array([case.mm2(shape) ** area_power for case, shape in shapes])
        _, patient = np.unique([case.patient for case, _ in shapes], return_inverse=True)
        self.cumulative = np.cumsum(weights / np.bincount(patient, weights)[patient] ** balance)

    def draw(self, rng: np.random.Generator) -> tuple[Case, np.ndarray]:
        case, shape = self.shapes[np.searchsorted(self.cumulative, rng.random() * self.cumulative[-1])]
        return case, random_point(shape, rng)


@dataclass(frozen=True, eq=False)
class PointSampler:
    """Balances objects, their surroundings and plain tissue, of which ducts are less than a thousandth.

    Args:
        objects: share of patches that show an object of the class `focus`.
        surroundings: share in or near any labelled structure.
        tissue: share from anywhere in the labelled tissue, with its folds and its lobular inflammation.
        look_alikes: share that show a labelled object that is easily taken for one of `focus`, or one that a
            reviewer rejected.
        anywhere: share from anywhere in the labelled regions, with their glass and dirt.
        balance: from 0, where a patient is drawn by the amount of labels, to 1, where all are drawn equally often.
        focus: by default the main class. Patches lie only where it was sought.
    """

    cases: Sequence[Case] = field(repr=False)
    objects: float = 0.45
    surroundings: float = 0.3
    tissue: float = 0.25
    look_alikes: float = 0.0
    anywhere: float = 0.0
    balance: float = 0.0
    focus: str | None = None

    def __call__(self, rng: np.random.Generator, patch_um: float, near: Place | None = None) -> tuple[Case, np.ndarray]:
        """A case and an (x, y) in its labelled region."""
        kind = 0 if near else rng.choice(len(self._pools), p=self._shares)
        case, point = (self.cases[near[0]], np.array(near[1:])) if near else self._pools[kind].draw(rng)
        reach_um = (0.4 * patch_um, _NEAR_UM, 0, 0.4 * patch_um, 0)[kind]
        moved = point + rng.uniform(-reach_um, reach_um, 2) / case.slide.mpp
        return case, moved if len(case.parts.query(shapely.Point(moved), predicate="intersects")) else point

    @cached_property
    def indices(self) -> dict[Case, int]:
        return {case: index for index, case in enumerate(self.cases)}

    @cached_property
    def focus_class(self) -> str:
        return self.focus or self.cases[0].main_class

    @cached_property
    def useful_cases(self) -> list[Case]:
        """Those in which the class `focus` was sought."""
        return [case for case in self.cases if case.has_labels_for(self.focus_class)]

    @cached_property
    def _pools(self) -> list[_Pool]:
        focus = self.focus_class

        def pool(shapes_of: Callable[[Case], Iterable[Geometry]], area_power: float) -> _Pool:
            shapes = [(case, shape) for case in self.useful_cases for shape in shapes_of(case)]
            return _Pool(shapes, area_power, self.balance)

        def searched_tissue(case: Case) -> Iterable[Geometry]:
            return polygons_of(common_area(case.tissue, shapely.multipolygons(case.searched[focus].geometries)))

        def look_alikes(case: Case) -> Iterable[Geometry]:
            labelled = [shape for name in _LOOK_ALIKES.get(focus, ()) for shape in case.labelled(name)]
            # The duct network gives its opinion on tracts too.
            return labelled + [shape for name in dict.fromkeys([focus, TRACT]) for shape in case.rejected(name)]

        # Large objects are drawn more often than small ones, but by less than their area.
        return [
            pool(lambda case: case.labelled(focus), 0.25),
            pool(lambda case: with_middle_in(case.landmarks.geometries, case.searched[focus]), 0.25),
            pool(searched_tissue, 1),
            pool(look_alikes, 0.25),
            pool(lambda case: case.searched[focus].geometries, 1),
        ]

    @cached_property
    def _shares(self) -> np.ndarray:
        wanted = np.array([self.objects, self.surroundings, self.tissue, self.look_alikes, self.anywhere])
        shares = wanted * [bool(pool.shapes) for pool in self._pools]
        # A region of bare glass has no other kind of place.
        return shares / shares.sum() if shares.any() else np.array([0, 0, 0, 0, 1.0])
