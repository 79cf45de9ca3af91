"""A picture of a model's worst false alarms and misses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from shapely import Geometry, Polygon

from macn.annotations import Shape
from macn.data import Case
from macn.geometry import polygons_of
from macn.scoring.cases import CaseScore, Mistake

LABEL_COLOUR, PREDICTION_COLOUR = "#00e060", "#ffd400"
LEGEND = "Labels are green, and the model's outlines yellow."

_COLUMNS, _SIDE_PX, _MIN_SIDE_UM = 8, 256, 120


@dataclass(frozen=True)
class ScoredCase:
    case: Case
    counted: list[Shape]
    score: CaseScore


def draw_mistakes(scored: Sequence[ScoredCase], classes: Sequence[str]) -> Figure:
    """For each class a row of its most confident false alarms, and a row of its largest misses."""
    rows = {}
    for name in classes:
        mistakes = [(item, mistake) for item in scored for mistake in item.score.mistakes if mistake.name == name]
        mistakes.sort(key=lambda pair: -pair[1].severity)
        false = [(item, mistake) for item, mistake in mistakes if mistake.is_false]
        missed = [(item, mistake) for item, mistake in mistakes if not mistake.is_false]
        rows[f"{name}\n{len(false)} false"] = false
        rows[f"{name}\n{len(missed)} missed"] = missed
    figure = Figure(figsize=(1.9 * _COLUMNS + 0.6, 2.1 * len(rows) + 0.4), layout="constrained")
    figure.suptitle(LEGEND)
    grid = figure.subplots(len(rows), _COLUMNS, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for cells, (title, worst) in zip(grid, rows.items(), strict=True):
        cells[0].set_ylabel(title, parse_math=False)
        for cell in cells:
            cell.set_frame_on(False)
        for cell, (item, mistake) in zip(cells, worst, strict=False):
            _show(cell, item, mistake)
    return figure


def window_round(outline: Geometry, mpp: float) -> Polygon:
    """The square in which an object is shown."""
    left, top, right, bottom = outline.bounds
    half = max(_MIN_SIDE_UM / mpp, 1.4 * (right - left), 1.4 * (bottom - top)) / 2
    x, y = (left + right) / 2, (top + bottom) / 2
    return shapely.box(x - half, y - half, x + half, y + half)


def show_window(axes: Axes, case: Case, window: Polygon, name: str, counted: Sequence[Shape]) -> None:
    """The tissue, with the labelled and the counted objects of one class."""
    left, top, right, bottom = window.bounds
    rgb = case.slide.read(left, top, _SIDE_PX, _SIDE_PX, (right - left) * case.slide.mpp / _SIDE_PX)
    axes.imshow(rgb, extent=(left, right, bottom, top))
    predicted = [shape.geometry for shape in counted if shape.label == name]
    for outlines, colour in ((case.objects[name].geometries, LABEL_COLOUR), (predicted, PREDICTION_COLOUR)):
        for outline in filter(window.intersects, outlines):
            for ring in shapely.get_rings(polygons_of(outline)):
                axes.plot(*np.array(ring.coords).T, color=colour, linewidth=1)
    axes.set(xlim=(left, right), ylim=(bottom, top))


def _show(axes: Axes, item: ScoredCase, mistake: Mistake) -> None:
    slide = item.case.slide
    show_window(axes, item.case, window_round(mistake.outline, slide.mpp), mistake.name, item.counted)
    confidence = "" if mistake.confidence is None else f", {mistake.confidence:.2f}"
    axes.set_title(f"{slide.path.stem[:14]}: {mistake.area_um2:,.0f} µm²{confidence}", fontsize=8, parse_math=False)
