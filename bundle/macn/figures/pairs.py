"""Pictures of pairs, with labels, predictions and attention."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from macn.data import UNLABELLED
from macn.figures.mistakes import LABEL_COLOUR, PREDICTION_COLOUR
from macn.networks import Model, class_logits


def draw_pairs(items: Sequence[dict[str, np.ndarray]], model: Model | None = None) -> Figure:
    """A column for each of a PairDataset's items, with the labels of their first plane.

    With a model, its prediction and attention are below them.
    """
    pairs = np.stack([item["image"] for item in items])
    titles = ["Context", "Detail and label"]
    if model:
        batch = torch.from_numpy(pairs).to(next(model.network.parameters()).device)
        with torch.no_grad():
            odds = class_logits(model.network.eval()(batch))[:, model.classes.index(model.main_class)]
            predicted = (odds.sigmoid() > model.threshold).cpu().numpy()
            weights = model.network.attention(batch)
        attention = None if weights is None else weights.cpu().numpy()
        titles += ["Prediction"] if attention is None else ["Prediction", "Attention"]
    figure = Figure(figsize=(1.9 * len(items) + 0.4, 1.9 * len(titles)), layout="constrained")
    axes = figure.subplots(len(titles), len(items), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for row, title in zip(axes, titles, strict=True):
        row[0].set_ylabel(title)
    for i, (column, item) in enumerate(zip(axes.T, items, strict=True)):
        detail, context = np.split(item["image"].transpose(1, 2, 0), 2, axis=2)
        side, label = len(detail), item["label"][0]
        column[0].imshow(context)
        column[0].add_patch(Rectangle((side / 4 - 0.5,) * 2, side / 2, side / 2, fill=False, edgecolor="white"))
        show_outlined(column[1], detail, label == 1, LABEL_COLOUR)
        column[1].imshow(np.ma.masked_where(label != UNLABELLED, label), cmap="gray", alpha=0.4)
        if model:
            show_outlined(column[2], detail, predicted[i], PREDICTION_COLOUR)
            if attention is not None:
                column[3].imshow(attention[i], cmap="inferno", vmin=attention.min(), vmax=attention.max())
    return figure


def show_outlined(axes: Axes, rgb: np.ndarray, mask: np.ndarray, colour: str) -> None:
    axes.imshow(rgb)
    if mask.any() and not mask.all():
        axes.contour(mask, [0.5], colors=colour, linewidths=1.2)
