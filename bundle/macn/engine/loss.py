"""The training loss."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from macn.data import GAP, UNLABELLED
from macn.networks import class_logits

# Gaps are a few pixels, but a missed one costs a whole object.
_GAP_WEIGHT = 10


class FocalLoss(nn.Module):
    """The mean of -(1 - p_t)^gamma * log(p_t) over labelled pixels, summed over classes.

    Args:
        dice_weight: adds this much of 1 - Dice, pooled over the batch. The paper has none.
        other_class_weight: the weight of each class but the main one.
    """

    def __init__(self, gamma: float = 1.0, dice_weight: float = 0.0, other_class_weight: float = 0.5) -> None:
        super().__init__()
        self.gamma, self.dice_weight, self.other_class_weight = float(gamma), float(dice_weight), other_class_weight

    def forward(self, logits: Tensor, labels: Tensor, main_plane: int = 0) -> Tensor:
        """`main_plane` is the place of the main class among the planes of `labels`."""
        odds, counted, truth = class_logits(logits.float()), labels != UNLABELLED, labels == 1
        towards_truth = torch.where(truth, odds, -odds)
        # (1 - p_t)^gamma through logarithms: the power's own gradient is infinite at p_t = 1 when gamma < 1.
        focal = -torch.exp(self.gamma * functional.logsigmoid(-towards_truth)) * functional.logsigmoid(towards_truth)
        pixels = (0, 2, 3)
        weights = torch.where(labels == GAP, _GAP_WEIGHT, counted.float())
        losses = (focal * weights).sum(pixels) / counted.sum(pixels).clamp(min=1)
        if self.dice_weight:
            predicted = odds.sigmoid() * counted
            dice = (2 * (predicted * truth).sum(pixels) + 1) / (predicted.sum(pixels) + truth.sum(pixels) + 1)
            losses = losses + self.dice_weight * (1 - dice)
        return losses[main_plane] + self.other_class_weight * (losses.sum() - losses[main_plane])
