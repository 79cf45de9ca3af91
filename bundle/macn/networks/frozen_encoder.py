"""A foundation model as a feature extractor whose own weights training never changes."""

import hashlib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any
from weakref import WeakValueDictionary

import timm
import torch
from torch import Tensor, nn

from macn.errors import ConfigError, ModelError
from macn.networks.adapters import add_adapters, is_adapter
from macn.networks.blocks import resize
from macn.networks.encoder import Normalize
from macn.networks.weights import Weights

_NOT_FEATURES = ("head.", "fc.", "classifier.", "mask_token")


class FrozenEncoder(nn.Module):
    """Turns RGB values from 0 to 255 into one feature map: the normalised outputs of some layers, concatenated.

    Args:
        name: a timm model.
        layers: the indices of its blocks or stages. By default, those at a half, three quarters and the end.
        options: further arguments of `timm.create_model`.
        adapter_rank: above 0, its linear layers get adapters, which learn until `fix_adapters` is called.
    """

    def __init__(
        self,
        name: str,
        weights: Weights,
        layers: Sequence[int] | None,
        options: Mapping[str, Any],
        patch_px: int,
        adapter_rank: int = 0,
    ) -> None:
        super().__init__()
        self.weights = weights
        self.body = _created(name, weights, options, patch_px).eval().requires_grad_(False)
        depth = len(self.body.feature_info)
        self.layers = sorted(layers or {max(round(depth * share) - 1, 0) for share in (0.5, 0.75, 1)})
        if not all(0 <= layer < depth for layer in self.layers):
            raise ConfigError(f"layers: '{name}' has the layers 0 to {depth - 1}, not {self.layers}.")
        self.channels = sum(self.body.feature_info[layer]["num_chs"] for layer in self.layers)
        self.stride = max(self.body.feature_info[layer]["reduction"] for layer in self.layers)
        self.normalize = Normalize(self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"])
        self.adapter_rank = adapter_rank
        if adapter_rank:
            self.body.prune_intermediate_layers(self.layers, prune_head=False)
            add_adapters(self.body, adapter_rank)
            if not self.learns:
                raise ConfigError(f"adapter_rank: '{name}' has no linear layers to adapt. Set it to 0.")
        # In a plain dictionary, so that it is not among the module's weights.
        self._copies: dict[str, nn.Module] = {}

    @property
    def learns(self) -> bool:
        """Whether training changes its features."""
        return bool(self.adapter_rank) and any(weights.requires_grad for weights in self.body.parameters())

    def fix_adapters(self) -> None:
        self.body.requires_grad_(False)

    def adapters_sha256(self) -> str:
        digest = hashlib.sha256()
        for name, weights in self.body.state_dict().items():
            if is_adapter(name):
                digest.update(weights.cpu().numpy().tobytes())
        return digest.hexdigest()

    def forward(self, rgb: Tensor) -> Tensor:
        body, pixels = self.body, self.normalize(rgb)
        in_bfloat16 = pixels.is_cpu and torch.is_autocast_enabled("cpu")
        if in_bfloat16 and not self.learns:
            body, pixels = self._bfloat16_body(), pixels.bfloat16()
        maps = body.forward_intermediates(pixels, indices=self.layers, norm=True, intermediates_only=True)
        coarsest = maps[-1]
        joined = torch.cat([part if part.shape == coarsest.shape else resize(part, coarsest) for part in maps], 1)
        return joined.contiguous(memory_format=torch.channels_last)

    def train(self, mode: bool = True) -> FrozenEncoder:
        return super().train(False)

    def __deepcopy__(self, memo: dict[int, Any]) -> FrozenEncoder:
        """Copies of a network share it, unless it learns."""
        if not self.learns:
            return self
        copy = object.__new__(FrozenEncoder)
        copy.__dict__ = deepcopy(self.__dict__, memo)
        return copy

    def _bfloat16_body(self) -> Any:
        """On a CPU this is a third quicker than letting autocast convert the weights at each call."""
        if "bfloat16" not in self._copies:
            copy = deepcopy(self.body).bfloat16()
            for module in copy.modules():
                if hasattr(module, "fused_attn"):
                    module.fused_attn = False  # Torch's fused attention is the slower one in bfloat16 on a CPU.
            self._copies["bfloat16"] = copy
        return self._copies["bfloat16"]


_in_use: WeakValueDictionary[str, FrozenEncoder] = WeakValueDictionary()


def shared_encoder(
    name: str, weights: Weights, layers: Sequence[int] | None, options: Mapping[str, Any], patch_px: int
) -> FrozenEncoder:
    """One encoder for all networks that ask for the same, such as a model's two stages."""
    key = repr((name, weights, layers, sorted(options.items()), patch_px))
    encoder = _in_use.get(key) or FrozenEncoder(name, weights, layers, options, patch_px)
    _in_use[key] = encoder
    return encoder


def _created(name: str, weights: Weights, options: Mapping[str, Any], patch_px: int) -> Any:
    is_transformer = timm.models.is_model_in_modules(name, ["vision_transformer", "eva"])
    sized = {"img_size": patch_px, "dynamic_img_size": True} if is_transformer else {}
    source = {"file": str(weights.path), "custom_load": False}
    try:
        # Whether the encoder is made or shared must not change the random start of what follows it.
        with torch.random.fork_rng(devices=[]):
            body = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=source, num_classes=0, **{**sized, **options}
            )
        # Without a classifier, timm passes over weights that are missing or left over.
        different = timm.models.load_state_dict(str(weights.path)).keys() ^ body.state_dict().keys()
        if mismatched := sorted(key for key in different if not key.startswith(_NOT_FEATURES)):
            raise ValueError(f"'{mismatched[0]}' is in one and not in the other")
        return body
    except TypeError as error:
        raise ConfigError(f"encoder_options: '{name}' doesn't take {dict(options)} ({error}).") from error
    except Exception as error:  # Each file format has exceptions of its own.
        raise ModelError(
            f"{weights.path}: doesn't hold weights of '{name}' ({' '.join(str(error).split()):.300}). "
            "Give the `encoder` and `encoder_options` that its makers name for timm."
        ) from error
