"""Pictures that set methods side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from matplotlib.figure import Figure

from macn.data import Case, PointSampler
from macn.engine.examples import LABEL_COLOUR, PREDICTION_COLOUR, show_outlined
from macn.geometry import grid, rasterize
from macn.inference import SlideInferer, find_objects
from macn.networks import Model

_PLACES, _SIDE_PX = 4, 256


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


def draw_predictions(cases: Sequence[Case], models: Mapping[str, Model]) -> Figure:
    """A row of labels, then a row for each model, at a few labelled objects drawn at random."""
    sampler, rng = PointSampler(cases, objects=1, surroundings=0, tissue=1e-9), np.random.default_rng(0)
    mpp = max(0.5, *(model.mpp / 1.5 for model in models.values()))
    figure = Figure(figsize=(1.7 * _PLACES + 0.4, 1.7 * (1 + len(models))), layout="constrained")
    axes = figure.subplots(1 + len(models), _PLACES, subplot_kw={"xticks": [], "yticks": []})
    for row, name in zip(axes, ["Labels", *models], strict=True):
        row[0].set_ylabel(name, parse_math=False, fontsize=9)
    inferers = [SlideInferer(model, runtime="torch") for model in models.values()]
    for column in axes.T:
        case, centre = sampler(rng, 0)
        step = mpp / case.slide.mpp
        (x, y), reach = centre - step * _SIDE_PX / 2, step * _SIDE_PX
        rgb, to_slide = case.slide.read(x, y, _SIDE_PX, _SIDE_PX, mpp), grid(x, y, step)
        show_outlined(column[0], rgb, case.labels(to_slide, _SIDE_PX)[case.main_class] == 1, LABEL_COLOUR)
        for cell, inferer in zip(column[1:], inferers, strict=True):
            found = find_objects(inferer.around(case.slide, shapely.box(x, y, x + reach, y + reach)), inferer.model)
            mask = rasterize([shape.geometry for shape in found], to_slide, _SIDE_PX, _SIDE_PX)
            show_outlined(cell, rgb, mask, PREDICTION_COLOUR)
    return figure
