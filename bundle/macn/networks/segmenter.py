"""What training, inference and the model file expect of every network."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from macn.errors import ConfigError
from macn.networks.adapters import is_adapter
from macn.networks.weights import Weights


class Segmenter(nn.Module):
    """A network from 6-channel pairs to logits that remembers its constructor's arguments."""

    label_stride = 1
    """The side, in pixels, of the squares for which `training_logits` has one value."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        super().__init__()
        self.name = type(self).__name__
        self.arguments = {name: value for name, value in arguments.items() if name not in ("self", "__class__")}
        self.size_multiple = 32
        self.uses_context = True

    def train(self, mode: bool = True) -> Segmenter:
        """With the argument `frozen_norm`, encoders keep the batch-norm statistics of their pretraining."""
        super().train(mode)
        if self.arguments.get("frozen_norm"):
            for name, module in self.named_modules():
                if name.endswith("encoder"):
                    module.eval()
        return self

    def segment(self, detail: Tensor, context: Tensor) -> Tensor:
        """Logits for `detail`. `context` has the same centre and half the resolution."""
        raise NotImplementedError

    def training_logits(self, batch: Mapping[str, Tensor]) -> Tensor:
        return self(batch["image"])

    def frozen_weights(self) -> Weights | None:
        """The file that the submodule `frozen` comes from, if there is one."""
        return None

    def learned_state(self) -> dict[str, Tensor]:
        """The weights and statistics that training can change."""
        state = self.state_dict()
        return {name: tensor for name, tensor in state.items() if is_adapter(name) or not name.startswith("frozen.")}

    def load_learned_state(self, state: Mapping[str, Tensor], assign: bool = False) -> None:
        if different := state.keys() ^ self.learned_state().keys():
            raise KeyError(min(different))
        self.load_state_dict(state, strict=False, assign=assign)

    def fix_background(self) -> None:
        """Keep training from changing the background's logit, through which one class would move all the others."""
        output_layer = [module for module in self.modules() if isinstance(module, nn.Conv2d)][-1]
        for parameter in output_layer.parameters():
            parameter.register_hook(lambda gradient: torch.cat([torch.zeros_like(gradient[:1]), gradient[1:]]))

    def attention(self, pair: Tensor) -> Tensor | None:
        """sigmoid(L), averaged over channels, as (batch, height, width); None for a network without attention."""
        return None

    @torch.jit.unused
    def check_size(self, pair: Tensor) -> None:
        if torch.jit.is_tracing():
            return
        _, channels, height, width = pair.shape
        if channels != 6 or height % self.size_multiple or width % self.size_multiple:
            nearest = max(1, round(height / self.size_multiple)) * self.size_multiple
            raise ConfigError(
                f"The network got {channels} channels of {width}x{height} px. It takes 6 channels (detail RGB, context "
                f"RGB) with sides that are multiples of {self.size_multiple}: a `patch_px` of {nearest} would work."
            )


def class_logits(logits: Tensor) -> Tensor:
    """Log odds of each class against the background, as (batch, classes, height, width).

    Their sigmoid is a two-way softmax. With one class that is the paper's output; with more, it lets classes nest.
    """
    return logits[:, 1:] - logits[:, :1]
