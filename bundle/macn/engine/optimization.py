"""The optimiser, its schedule, and the running average of the weights."""

import math
from collections.abc import Callable
from copy import deepcopy
from typing import Any

import torch
from ignite.engine import Engine, Events
from monai.inferers import Inferer
from torch import Tensor, nn

from macn.networks import Segmenter, autocast


def adamw(
    network: Segmenter,
    device: torch.device | str,
    learning_rate: float,
    encoder_rate_factor: float = 1.0,
    weight_decay: float = 0.01,
    freeze_depthwise: bool = False,
) -> torch.optim.AdamW:
    """Move the network to `device` and make its optimiser.

    Args:
        encoder_rate_factor: the encoders learn this much slower, which keeps what pretraining taught them.
        freeze_depthwise: leave depthwise filters as they are. On a CPU their gradients cost a third of a step.
    """
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    if freeze_depthwise:
        for module in network.modules():
            if isinstance(module, nn.Conv2d) and module.groups > 1:
                module.requires_grad_(False)
    groups: dict[tuple[bool, bool], list[Tensor]] = {}
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            groups.setdefault(("encoder." in name, parameter.ndim > 1), []).append(parameter)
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
    """`network` is an exponential moving average of the trained one, and is what gets validated and saved.

    With a decay of 0 it is the trained network itself.
    """

    def __init__(self, trained: Segmenter, decay: float = 0.0) -> None:
        self.trained, self.decay = trained, float(decay)
        self.network = deepcopy(trained) if self.decay else trained

    def attach(self, trainer: Engine) -> None:
        if self.decay:
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self)

    @torch.no_grad()
    def __call__(self, trainer: Engine) -> None:
        # A short memory at first, so that the starting weights are soon forgotten.
        decay = min(self.decay, trainer.state.iteration / (trainer.state.iteration + 10))
        for mean, value in zip(self.network.state_dict().values(), self.trained.state_dict().values(), strict=True):
            if mean.is_floating_point():
                mean.lerp_(value, 1 - decay)


class MixedPrecisionInferer(Inferer):
    """The forward pass of training. MONAI's own `amp` knows only CUDA."""

    def __init__(self, enabled: bool = True) -> None:
        self.enabled = enabled

    def __call__(self, inputs: Tensor, network: Callable[[Tensor], Tensor]) -> Tensor:
        with autocast(inputs.device, self.enabled):
            return network(inputs)
