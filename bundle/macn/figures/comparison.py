"""Pictures that set methods side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure
from shapely import Polygon

from macn.data import Case
from macn.errors import ConfigError
from macn.figures.mistakes import LEGEND, show_window, window_round
from macn.inference import SlideInferer, find_objects
from macn.model import Model
from macn.scoring.cases import Mistake

_MAX_PLACES = 8


@dataclass(frozen=True)
class Scored:
    model: Model
    evaluation: Mapping[str, Any]


@dataclass(frozen=True)
class Place:
    """Where a model went wrong. `weight` is the mistake's severity."""

    case: Case
    name: str
    box: Polygon
    is_false: bool
    weight: float

    def is_same_mistake(self, other: Place) -> bool:
        is_alike = self.case is other.case and (self.name, self.is_false) == (other.name, other.is_false)
        return is_alike and self.box.intersects(other.box)


def draw_intervals(rows: Sequence[Mapping[str, Any]]) -> Figure:
    figure = Figure(figsize=(7, 1 + 0.3 * len(rows)), layout="constrained")
    axes, heights = figure.subplots(), -np.arange(len(rows))
    axes.hlines(heights, *np.transpose([row["iou_interval"] for row in rows]), color="#7b93ad", linewidth=2)
    axes.plot([row["pixel_iou"] for row in rows], heights, "o", color="#12395f")
    axes.set_yticks(heights, [row["method"] for row in rows], parse_math=False)
    axes.set_xlabel("Pooled IoU, with its 95% bootstrap interval")
    axes.grid(axis="x", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def draw_predictions(cases: Sequence[Case], models: Mapping[str, Scored]) -> Figure:
    """A row for each model, and a column for each of their worst mistakes."""
    places = telling_places([_mistakes_of(cases, scored.evaluation) for scored in models.values()])
    if not places:
        raise ConfigError("the evaluations list no false alarm and no miss.")
    figure = Figure(figsize=(1.9 * len(places) + 0.6, 1.9 * len(models) + 0.8), layout="constrained")
    figure.suptitle(LEGEND, fontsize=9)
    axes = figure.subplots(len(models), len(places), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, (method, scored) in zip(axes, models.items(), strict=True):
        row[0].set_ylabel(method, parse_math=False, fontsize=9)
        inferer = SlideInferer(scored.model, runtime="torch")
        for cell, place in zip(row, places, strict=True):
            window, found = window_round(place.box, place.case.slide.mpp), []
            if place.name in scored.model.all_rules:
                found = find_objects(inferer.around(place.case.slide, window), scored.model, place.name)
            show_window(cell, place.case, window, place.name, found)
    for cell, place in zip(axes[0], places, strict=True):
        cell.set_title(f"{place.name}: {'false' if place.is_false else 'missed'}", fontsize=8, parse_math=False)
    return figure


def telling_places(by_model: Sequence[Sequence[Place]]) -> list[Place]:
    """Each model's worst false alarms and misses in turn, starting with those that the fewest others share."""
    everyones = [place for places in by_model for place in places]

    def rank(place: Place) -> tuple[int, float]:
        return sum(map(place.is_same_mistake, everyones)), -place.weight

    names = dict.fromkeys(place.name for place in everyones)
    queues = [
        sorted((place for place in places if (place.name, place.is_false) == (name, is_false)), key=rank)
        for name in names
        for is_false in (True, False)
        for places in by_model
    ]
    chosen: list[Place] = []
    for turn in zip_longest(*queues):
        for place in filter(None, turn):
            if not any(map(place.is_same_mistake, chosen)):
                chosen.append(place)
            if len(chosen) == _MAX_PLACES:
                return chosen
    return chosen


def _mistakes_of(cases: Sequence[Case], evaluation: Mapping[str, Any]) -> list[Place]:
    """A stored evaluation has no names, but has its slides in the order of their names."""
    in_order = sorted(cases, key=lambda case: (case.slide.path.name, case.patient))
    places = []
    for case, slide in zip(in_order, evaluation["slides"], strict=True):
        for stored in slide.get("mistakes", []):
            mistake = Mistake(stored["class"], shapely.box(*stored["box"]), stored["area_um2"], stored["confidence"])
            if mistake.name in case.classes:
                places.append(Place(case, mistake.name, mistake.outline, mistake.is_false, mistake.severity))
    return places
