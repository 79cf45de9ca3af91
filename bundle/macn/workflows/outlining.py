"""Outlining the object under a click."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from shapely import Geometry, Point

from macn.annotations import ARTERY, DUCT, DUCTULE, TRACT, VEIN
from macn.classes import LOW_POWER_CLASSES
from macn.inference import Prediction, SlideInferer
from macn.model import Model
from macn.slides import Slide

# The outputs that may show an object of each class. A missed duct is often seen as an artery, and a tract as a vein.
_OUTPUTS = {
    DUCT: (DUCT, ARTERY),
    DUCTULE: (DUCT, ARTERY),
    ARTERY: (ARTERY, DUCT),
    TRACT: (TRACT, VEIN),
    VEIN: (VEIN, TRACT),
}
_THRESHOLDS = (0.5, 0.3, 0.15, 0.07)
# For tubes, and for tracts and veins: how far off a click may be, and the smallest and largest area.
_TUBE_LIMITS, _SITE_LIMITS = (4.0, 80.0, 20_000.0), (10.0, 2_000.0, 1_000_000.0)
_AROUND_UM = {False: 30, True: 200}


class Outliner:
    """Runs a model around a point, and lowers its threshold until there is an outline there."""

    def __init__(self, model: Model[Any]) -> None:
        # A click asks about what the model may hardly have seen, so no pass is left out.
        self._for_tubes = SlideInferer(replace(model, first_stage=None), shortcuts=False)
        self._for_sites = SlideInferer(model.first_stage) if model.first_stage else self._for_tubes
        self._lock = threading.Lock()

    def __call__(self, slide: Slide, label: str, point: Point) -> Geometry | None:
        is_site = label in LOW_POWER_CLASSES
        inferer = self._for_sites if is_site else self._for_tubes
        reach_um, smallest_um2, largest_um2 = _SITE_LIMITS if is_site else _TUBE_LIMITS
        with self._lock:
            prediction = inferer.around(slide, point.buffer(_AROUND_UM[is_site] / slide.mpp, quad_segs=2))
            fitting = (
                outline
                for outline in _outlines(prediction, inferer.model, label)
                if outline.distance(point) * slide.mpp <= reach_um
                and smallest_um2 <= outline.area * slide.mpp**2 <= largest_um2
            )
            found = next(fitting, None)
            prediction.close()
        if found is None or is_site:
            return found
        # An open duct's wall is often found without being closed.
        return found.convex_hull


def _outlines(prediction: Prediction, model: Model[Any], label: str) -> Iterator[Geometry]:
    """The surest first."""
    for threshold in _THRESHOLDS:
        for name in _OUTPUTS[label]:
            if name in model.classes:
                yield from (shape.geometry for shape in prediction.outlines(name, threshold))
