"""Where training patches are centred: choose a kind of place, then a shape, then a point."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry

from macn.data.case import Case
from macn.geometry import polygons_of, random_point

_NEAR_UM = 60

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


class PointSampler:
    """Balances ducts, their surroundings and plain tissue, of which ducts are less than a thousandth.

    Args:
        objects: share of patches that show an object of the first class.
        surroundings: share in or near any labelled structure, where the look-alikes are.
        tissue: share from anywhere in the labelled tissue.
        balance: from 0, where a patient is drawn by the amount of labels, to 1, where all are drawn equally often.
    """

    def __init__(
        self,
        cases: Sequence[Case],
        objects: float = 0.45,
        surroundings: float = 0.3,
        tissue: float = 0.25,
        balance: float = 0.0,
    ) -> None:
        self.cases, self.indices = cases, {case: index for index, case in enumerate(cases)}
        # Large objects are drawn more often than small ones, but by less than their area.
        self.pools = [
            _Pool([(case, shape) for case in cases for shape in case.inside(case.objects[0])], 0.25, balance),
            _Pool([(case, shape) for case in cases for shape in case.inside(case.landmarks)], 0.25, balance),
            _Pool([(case, shape) for case in cases for shape in polygons_of(case.tissue)], 1, balance),
        ]
        shares = np.array([objects, surroundings, tissue]) * [bool(pool.shapes) for pool in self.pools]
        self.shares = shares / shares.sum()

    def __call__(self, rng: np.random.Generator, patch_um: float, near: Place | None = None) -> tuple[Case, np.ndarray]:
        """A case and an (x, y) in its labelled region."""
        kind = 0 if near else rng.choice(3, p=self.shares)
        case, point = (self.cases[near[0]], np.array(near[1:])) if near else self.pools[kind].draw(rng)
        reach_um = (0.4 * patch_um, _NEAR_UM, 0)[kind]
        moved = point + rng.uniform(-reach_um, reach_um, 2) / case.slide.mpp
        return case, moved if len(case.parts.query(shapely.Point(moved), predicate="intersects")) else point
