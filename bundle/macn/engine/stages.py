"""A model's two stages as one thing to train: each step takes a batch for each, and adds up their losses."""

from collections.abc import ItemsView, Mapping, Sequence, ValuesView
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from macn.analysis.appearance import describe_tissue
from macn.annotations import TRACT
from macn.classes import LOW_POWER_CLASSES, main_class
from macn.data import UNLABELLED, Case, History, Split
from macn.networks import Model, Segmenter, autocast, class_logits

DETAIL, FIRST = "detail", "first"
_PATCHES_REMEMBERED = 300
_HOLD_WEIGHT = 0.5

Batch = Mapping[str, Mapping[str, Tensor]]
"""For each stage that is trained, its tensors by name."""


def first_stage_classes(classes: Sequence[str], tracts_first: bool) -> list[str]:
    """None, unless there are tracts to find and something to look for in them."""
    if not tracts_first or TRACT not in classes or main_class(classes) in LOW_POWER_CLASSES:
        return []
    return [name for name in LOW_POWER_CLASSES if name in classes]


def stages_to_train(model: Model, split: Split) -> dict[str, Model]:
    """A first stage is left as it is if no training slide has tract labels."""
    stages = {DETAIL: model}
    if model.first_stage and _with_tracts(split):
        stages[FIRST] = model.first_stage
    return stages


def history_of(model: Model | None) -> History:
    return History(**model.provenance.get("history", {})) if model else History()


def as_trained_on(model: Model, split: Split, parent: Model | None, notices: Sequence[str]) -> Model:
    """The model with what it must remember: its training tissue, and its parent's tissue and caveats."""
    provenance: dict[str, Any] = {
        "notices": list(dict.fromkeys([*(parent.notices if parent else ()), *notices])),
        "history": asdict(split.history),
        "initial_model_sha256": parent and parent.sha256,
    }
    if parent:
        figures = parent.provenance.get("cross_validation") or parent.provenance.get("ancestor_cross_validation")
        provenance["ancestor_cross_validation"] = figures
    first = model.first_stage
    if first:
        # Slides without tract labels teach the first stage nothing, so they don't become familiar to it.
        first = replace(first, appearance=_familiar(first, _with_tracts(split)), sha256=None)
    return replace(model, first_stage=first, appearance=_familiar(parent, split.train), provenance=provenance)


def _with_tracts(split: Split) -> list[Case]:
    return [case for case in split.train if case.has_labels_for(TRACT)]


def _familiar(parent: Model | None, cases: Sequence[Case]) -> list[list[float]]:
    inherited = parent.appearance if parent else []
    new = describe_tissue([(case.slide, case.tissue) for case in cases], _PATCHES_REMEMBERED) if cases else []
    return [*inherited, *(patch for patch in new if patch not in inherited)]


class StageNetworks(nn.ModuleDict):
    """The networks that are trained, by stage."""

    if TYPE_CHECKING:

        def __getitem__(self, stage: str) -> Segmenter: ...
        def items(self) -> ItemsView[str, Segmenter]: ...
        def values(self) -> ValuesView[Segmenter]: ...

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        return {stage: network.training_logits(batch[stage]) for stage, network in self.items()}


def prepare_stages(
    batch: Batch, device: torch.device, non_blocking: bool = False, first_stage_batch_size: int | None = None
) -> tuple[Batch, Batch]:
    """The batch on the device, as the networks' input and as the loss's target."""
    rows = {DETAIL: slice(None), FIRST: slice(first_stage_batch_size)}
    moved = {
        stage: {name: tensor[rows[stage]].to(device, non_blocking=non_blocking) for name, tensor in tensors.items()}
        for stage, tensors in batch.items()
    }
    return moved, moved


class StageLosses:
    """Applies `loss` to each stage.

    Args:
        parent: the model that is fine-tuned. Wherever one of a stage's other classes has no labels, its output is
            held to the parent's, so that learning ducts doesn't unlearn tracts.
    """

    def __init__(self, loss: nn.Module, model: Model, parent: Model | None, mixed_precision: bool) -> None:
        self.loss, self.mixed_precision = loss, mixed_precision
        self.main_plane = {DETAIL: model.classes.index(model.main_class), FIRST: 0}
        self.parents = dict(zip((DETAIL, FIRST), parent.stages, strict=False)) if parent else {}

    def __call__(self, logits: Mapping[str, Tensor], batch: Batch) -> Tensor:
        losses = [self.loss(logits[stage], batch[stage]["label"], self.main_plane[stage]) for stage in logits]
        losses += [self._drift(stage, logits[stage], batch[stage]) for stage in logits if stage in self.parents]
        return torch.stack(losses).sum()

    def _drift(self, stage: str, logits: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        held = batch["label"] == UNLABELLED
        held[:, self.main_plane[stage]] = False
        if not held.any():
            return logits.new_zeros(())
        parent = self.parents[stage].network.to(logits.device).eval()
        with torch.no_grad(), autocast(logits.device, self.mixed_precision):
            before = class_logits(parent.training_logits(batch).float()).sigmoid()
        drift = functional.binary_cross_entropy_with_logits(class_logits(logits.float()), before, reduction="none")
        return _HOLD_WEIGHT * (drift * held).mean((0, 2, 3)).sum()
