"""What a model's networks say of one slide."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import cv2
import numpy as np
from shapely import Geometry

from macn.annotations import Shape
from macn.inference.class_map import ClassMap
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
        return replace(coarse, tiles=partial(self._with_second_opinion, coarse))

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

    def _with_second_opinion(self, coarse: ClassMap) -> Iterator[tuple[int, int, np.ndarray]]:
        ratio = coarse.step / self.detail.step
        for x, y, tile in coarse.tiles():
            height, width = tile.shape
            left, top, right, bottom = (round(edge * ratio) for edge in (x, y, x + width, y + height))
            fine = self.detail.window(coarse.name, left, top, max(right - left, 1), max(bottom - top, 1))
            values, has_run = (
                cv2.resize(p.astype(np.float32), (width, height), None, 0, 0, cv2.INTER_AREA) for p in fine
            )
            yield x, y, ((tile + values) / (1 + has_run)).round().astype(np.uint8)
