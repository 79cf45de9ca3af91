"""Running a model over a slide: first at low power, then the duct network where that is worth it."""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import shapely
from shapely import Geometry

from macn.analysis.appearance import is_unfamiliar, unfamiliarity
from macn.inference.prediction import Prediction
from macn.inference.probabilities import Probabilities
from macn.inference.runtimes import check_runtime, runtime_name
from macn.inference.stage import StageInferer
from macn.machine import usable_device
from macn.model import Model, Shortcuts
from macn.slides import Slide, find_tissue

_SLIDES_REMEMBERED = 32
_MAX_GROWTH_UM = 150


class SlideInferer:
    """The one path from slide to probabilities, for validation, evaluation and segmentation alike.

    Args:
        shortcuts: let the first stage say where the duct network runs, and the first pass where later ones do.
            Also take the shortcuts that passed their check.
    """

    def __init__(
        self,
        model: Model[Any],
        device: object = None,
        mixed_precision: bool = True,
        progress: bool = False,
        runtime: str = "auto",
        shortcuts: bool = True,
    ) -> None:
        check_runtime(runtime)
        self.model = model if shortcuts else replace(model, shortcuts=Shortcuts())
        self.runtime, self.mixed_precision, self.takes_shortcuts = runtime, mixed_precision, shortcuts
        self.device = usable_device(device)
        options = self.device, mixed_precision, progress, runtime, shortcuts
        self._detail = StageInferer(self.model, *options)
        self._first_stage = model.first_stage and StageInferer(model.first_stage, *options)
        self._first_stage_knows = lru_cache(_SLIDES_REMEMBERED)(self._is_familiar_to_first_stage)

    def __call__(
        self,
        slide: Slide,
        area: Geometry,
        only: Geometry | None = None,
        journal: Path | None = None,
        tracts: Geometry | None = None,
    ) -> Prediction:
        """Probabilities over `area`, in level-0 pixels.

        Args:
            only: run just those of `area`'s tiles that are near this, which gives there what a full run gives.
            journal: a file to keep the tiles in. Tiles that it already holds are not run again.
            tracts: the user's own. The duct network runs in them whatever the first stage says.
        """
        first, first_journal = self.model.first_stage, journal and Path(f"{journal}-first-stage")
        prediction = Prediction(
            slide,
            partial(find_tissue, slide, tight=True),
            Probabilities(self.model, self.model.mpp / slide.mpp, journal),
            Probabilities(first, first.mpp / slide.mpp, first_journal) if first else None,
        )
        self._extend(prediction, area, only, tracts)
        return prediction

    def around(self, slide: Slide, region: Geometry | None, journal: Path | None = None) -> Prediction:
        """Enough of a whole-slide run to have every object that reaches into `region` whole."""
        tissue, reach = find_tissue(slide), region
        prediction = self(slide, tissue, only=reach, journal=journal)
        while region is not None and reach is not None and (leaving := self._leaving(prediction, region, reach)):
            reach = shapely.union_all([reach, *(_with_room_to_grow(outline, slide.mpp) for outline in leaving)])
            self._extend(prediction, tissue, reach)
        return prediction

    def shortcuts_on(self, slide: Slide) -> list[str]:
        is_used = {
            "tiles": self.model.shortcuts.tile_px,
            "tracts_first": self._looks_only_in_tracts(slide),
            "int8": self.model.shortcuts.has_int8 and self._runtime_name() == "int8",
        }
        return [name for name in is_used if is_used[name]]

    def _runtime_name(self) -> str:
        return runtime_name(self.model, self.device, self.mixed_precision, self.runtime)

    def _extend(
        self, prediction: Prediction, area: Geometry, only: Geometry | None, tracts: Geometry | None = None
    ) -> None:
        slide, searched = prediction.slide, area
        if self._first_stage and prediction.first_stage:
            near = None if only is None else self._detail.depends_on(slide, only)
            self._first_stage(slide, area, near, prediction.first_stage)
            if self._looks_only_in_tracts(slide):
                first = prediction.first_stage
                likely = [first.map(name).blocks_above(level) for name, level in first.model.look_above.items()]
                searched = shapely.union_all([*likely, tracts])
        self._detail(slide, searched, only, prediction.detail)
        prediction.forget_outlines()

    def _leaving(self, prediction: Prediction, region: Geometry, reach: Geometry) -> list[Geometry]:
        """The outlines that come into `region` and go on past what has been run."""
        shapely.prepare([region, reach])
        rules = [rule for rule in self.model.all_rules.values() if rule.kind_of not in self.model.all_rules]
        outlines = [shape.geometry for rule in rules for shape in prediction.outlines(rule.name, rule.threshold)]
        return [outline for outline in outlines if region.intersects(outline) and not reach.covers(outline)]

    def _looks_only_in_tracts(self, slide: Slide) -> bool:
        """What a first stage passes over is never looked at again, so it has no say on tissue that it doesn't know."""
        return self.takes_shortcuts and self._first_stage_knows(slide)

    def _is_familiar_to_first_stage(self, slide: Slide) -> bool:
        first = self.model.first_stage
        return first is not None and not is_unfamiliar(unfamiliarity(first.appearance, slide, find_tissue(slide)))


def _with_room_to_grow(outline: Geometry, mpp: float) -> Geometry:
    """A large object is followed in large steps, as each step traces all outlines anew."""
    room = min(outline.area**0.5, _MAX_GROWTH_UM / mpp) + 1
    return outline.simplify(room / 4).buffer(room, quad_segs=2)
