"""What a model's networks say of one slide."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np
from shapely import Geometry

from macn.annotations import Shape
from macn.inference.class_map import ClassMap, Place
from macn.inference.probabilities import Probabilities
from macn.slides import Slide


@dataclass(eq=False)
class Prediction:
    """The probabilities of the duct network (`detail`), and those of the first stage if the model has one.

    Attributes:
        find_tissue: gives the slide's tissue without any margin of glass.
    """

    slide: Slide
    find_tissue: Callable[[], Geometry]
    detail: Probabilities
    first_stage: Probabilities | None = None
    _outlines: dict[tuple[str, float], list[Shape]] = field(default_factory=dict)

    def map(self, name: str) -> ClassMap:
        """For a class of the first stage, the mean of both stages wherever the duct network has run too."""
        if not self.first_stage or name not in self.first_stage.model.rules:
            return self.detail.map(name)
        coarse = self.first_stage.map(name)
        if name not in self.detail.model.classes:
            return coarse
        return replace(coarse, read=partial(self._with_second_opinion, coarse))

    def outlines(self, name: str, threshold: float) -> list[Shape]:
        if (name, threshold) not in self._outlines:
            self._outlines[name, threshold] = self.map(name).outlines(threshold)
        return self._outlines[name, threshold]

    def forget_outlines(self) -> None:
        """To be called when tiles have been added."""
        self._outlines.clear()

    def close(self) -> None:
        for stage in filter(None, (self.first_stage, self.detail)):
            stage.close()

    def _with_second_opinion(self, coarse: ClassMap, place: Place) -> np.ndarray:
        tile, (x, y, width, height) = coarse.read(place), place
        if not tile.any():
            return tile
        ratio = coarse.step / self.detail.step
        left, top, right, bottom = (round(edge * ratio) for edge in (x, y, x + width, y + height))
        fine, has_run = self.detail.window(coarse.name, left, top, max(right - left, 1), max(bottom - top, 1))
        if not has_run.any():
            return tile
        values, share_run = (
            cv2.resize(image.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
            for image in (fine, has_run)
        )
        return ((tile + values) / (1 + share_run)).round().astype(np.uint8)
