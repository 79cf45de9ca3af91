"""The optimiser, its schedule, and the running average of the weights."""

import math
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from torch import Tensor, nn

from macn.engine.stages import DETAIL, FIRST, Batch, StageNetworks
from macn.networks import Model, autocast


def adamw(
    networks: StageNetworks,
    device: torch.device | str,
    learning_rate: float,
    encoder_rate_factor: float = 1.0,
    weight_decay: float = 0.01,
    freeze_depthwise: bool = False,
) -> torch.optim.AdamW:
    """Move the networks to `device` and make their optimiser.

    Args:
        encoder_rate_factor: the encoders learn this much slower, which keeps what pretraining taught them.
        freeze_depthwise: leave depthwise filters as they are. On a CPU their gradients cost a third of a step.
    """
    networks.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    for network in networks.values():
        network.fix_background()
    if freeze_depthwise:
        for module in networks.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1:
                module.requires_grad_(False)
    groups: dict[tuple[bool, bool], list[Tensor]] = {}
    for name, parameter in networks.named_parameters():
        if parameter.requires_grad:
            in_encoder = "encoder." in name or "frozen." in name
            groups.setdefault((in_encoder, parameter.ndim > 1), []).append(parameter)
    return torch.optim.AdamW(
        [
            {
                "params": parameters,
                "peak_lr": float(learning_rate) * (float(encoder_rate_factor) if in_encoder else 1),
                "weight_decay": float(weight_decay) if decays else 0,
            }
            for (in_encoder, decays), parameters in groups.items()
        ],
        fused=True,
    )


class CosineSchedule:
    """A linear warm-up, then half a cosine down to zero. It depends on the step alone, so it has no state to save."""

    def __init__(self, warmup_share: float = 0.05) -> None:
        self.warmup_share = warmup_share

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_STARTED, self)

    def __call__(self, trainer: Any) -> None:
        done = (trainer.state.iteration - 0.5) / (trainer.state.max_epochs * trainer.state.epoch_length)
        for group in trainer.optimizer.param_groups:
            group["lr"] = group["peak_lr"] * min(1, done / self.warmup_share) * (1 + math.cos(math.pi * done)) / 2


class WeightAverage:
    """`averaged` is an exponential moving average of the `trained` networks. With a decay of 0 they are the same.

    `model` has the averaged networks, and is what gets validated and saved.
    """

    def __init__(self, stages: Mapping[str, Model], decay: float = 0.0) -> None:
        self.decay = float(decay)
        self.trained = StageNetworks({name: stage.network for name, stage in stages.items()})
        self.averaged = deepcopy(self.trained) if self.decay else self.trained
        models = {name: replace(stage, network=self.averaged[name]) for name, stage in stages.items()}
        self.model = replace(models[DETAIL], first_stage=models.get(FIRST, stages[DETAIL].first_stage))

    def attach(self, trainer: Engine) -> None:
        if self.decay:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self)

    @torch.no_grad()
    def __call__(self, trainer: Engine) -> None:
        # A short memory at first, so that the starting weights are soon forgotten.
        decay = min(self.decay, trainer.state.iteration / (trainer.state.iteration + 10))
        for stage, network in self.trained.items():
            means, values = self.averaged[stage].learned_state(), network.learned_state()
            for name, mean in means.items():
                if mean.is_floating_point():
                    mean.lerp_(values[name], 1 - decay)


class MixedPrecisionInferer(Inferer):
    """The forward pass of training. MONAI's own `amp` knows only CUDA."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def __call__(self, inputs: Batch, network: Callable[[Batch], dict[str, Tensor]]) -> dict[str, Tensor]:
        with autocast(inputs[DETAIL]["label"].device, self.enabled):
            return network(inputs)
