"""MACN on a frozen foundation encoder."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from macn.errors import ConfigError
from macn.networks.blocks import DenseASPP, attend, conv_bn_relu, crop_to_detail, resize
from macn.networks.encoder import Normalize, check_encoder_name
from macn.networks.frozen_encoder import FrozenEncoder, shared_encoder
from macn.networks.segmenter import Segmenter
from macn.networks.weights import Weights, choose_weights

DINOV2_SMALL = "vit_small_patch14_dinov2.lvd142m"
_KNOWN_SHA256 = {DINOV2_SMALL: "04d27f3400d059fc0cfd7d17dd1909a75bf3ea8fb3eeb48b97cb99e57ee20081"}
# Objects are rare, so their logits start well below the background's.
_FIRST_LOGIT = -2.0


class FrozenMACN(Segmenter):
    """Like `MACN`, but only what follows the encoder learns. Training can therefore compute each feature once.

    Args:
        encoder, encoder_options, layers, adapter_rank: see `FrozenEncoder`.
        encoder_weights: a file, a folder or a hub repository. By default timm's own weights for `encoder`.
        width, rates: channels and dilation rates of the pyramid.
        decoder_width: channels of the one decoder step.
        fine_skip: give the decoder a shallow view of the pixels, which are finer than the features.
        fusion: `attention`, or `none` for no context branch, which halves the work.
        dropout: the share of the encoder's channels that each training pair goes without.
    """

    label_stride = 4

    def __init__(
        self,
        num_classes: int = 1,
        encoder: str = DINOV2_SMALL,
        encoder_weights: str | Path | Weights | None = None,
        encoder_options: Mapping[str, Any] | None = None,
        layers: Sequence[int] | None = None,
        width: int = 96,
        rates: Sequence[int] = (1, 2, 3),
        decoder_width: int = 32,
        fine_skip: bool = True,
        fusion: str = "attention",
        dropout: float = 0.15,
        patch_px: int = 224,
        pretrained: bool = True,
        adapter_rank: int = 0,
    ) -> None:
        super().__init__(locals())
        if fusion not in ("attention", "none"):
            raise ConfigError(f"fusion '{fusion}': on a frozen encoder the fusion is attention or none.")
        if not pretrained:
            raise ConfigError("pretrained: a frozen encoder can't start at random. Use `--preset cnn` for that.")
        check_encoder_name(encoder)
        if not isinstance(encoder_weights, Weights):
            expected_sha256 = None if encoder_weights else _KNOWN_SHA256.get(encoder)
            encoder_weights = choose_weights(encoder, encoder_weights, expected_sha256)
        # A path would tie the model file to this machine.
        self.arguments["encoder_weights"] = {"sha256": encoder_weights.sha256, "hub_id": encoder_weights.hub_id}
        described = encoder, encoder_weights, layers, encoder_options or {}, patch_px
        self.frozen = FrozenEncoder(*described, adapter_rank) if adapter_rank else shared_encoder(*described)
        self.uses_context = fusion != "none"
        # The context's crop is centred only if the feature map divides into quarters.
        stride = self.frozen.stride
        self.size_multiple = 4 * stride if self.uses_context else math.lcm(stride, self.label_stride)

        def make_pyramid() -> nn.Module:
            narrow = conv_bn_relu(self.frozen.channels, width, 1)
            return nn.Sequential(nn.Dropout2d(dropout), narrow, DenseASPP(width, width, rates))

        self.pyramid = make_pyramid()
        self.context_pyramid = make_pyramid() if self.uses_context else None
        # One feature vector describes its whole square of pixels, so it can fill four finer cells.
        self.refine = nn.Sequential(nn.Conv2d(width, 4 * decoder_width, 1), nn.PixelShuffle(2))
        skip_width = decoder_width // 2 if fine_skip else 0
        self.edges = _fine_view(skip_width, self.label_stride) if fine_skip else None
        self.merge = conv_bn_relu(decoder_width + skip_width, decoder_width)
        self.classify = nn.Conv2d(decoder_width, 1 + num_classes, 1)
        with torch.no_grad():
            assert self.classify.bias is not None
            self.classify.weight[0], self.classify.bias[0], self.classify.bias[1:] = 0, 0, _FIRST_LOGIT

    def forward(self, pair: Tensor) -> Tensor:
        self.check_size(pair)
        return self.segment(pair[:, :3], pair[:, 3:])

    def segment(self, detail: Tensor, context: Tensor) -> Tensor:
        return resize(self.training_logits(self.fixed_features(detail, context)), detail)

    def fixed_features(self, detail: Tensor, context: Tensor) -> dict[str, Tensor]:
        """All that the layers that learn get to see of a batch. Channels come last, as they lie in memory."""
        features = {"features": self.frozen(detail)}
        if self.context_pyramid is not None:
            features["context_features"] = self.frozen(context)
        if self.edges is not None:
            features["pixels"] = detail
        return {name: maps.permute(0, 2, 3, 1) for name, maps in features.items()}

    def training_logits(self, batch: Mapping[str, Tensor]) -> Tensor:
        """From `fixed_features` to logits, one for each square of `label_stride` pixels.

        While the encoder learns, no feature is fixed, and the batch has the `image` itself.
        """
        if "image" in batch:
            batch = self.fixed_features(batch["image"][:, :3], batch["image"][:, 3:])
        fused = self.pyramid(_as_maps(batch["features"]))
        if self.context_pyramid is not None:
            fused = attend(fused, crop_to_detail(self.context_pyramid(_as_maps(batch["context_features"])), fused))
        size = [side * self.frozen.stride // self.label_stride for side in fused.shape[-2:]]
        fine = functional.interpolate(self.refine(fused), size, mode="bilinear")
        if self.edges is not None:
            fine = torch.cat([fine, self.edges(_as_maps(batch["pixels"]))], 1)
        return self.classify(self.merge(fine)).float()

    def attention(self, pair: Tensor) -> Tensor | None:
        if self.context_pyramid is None:
            return None
        context = self.context_pyramid(self.frozen(pair[:, 3:]))
        return resize(torch.sigmoid(crop_to_detail(context, context)).float().mean(1, keepdim=True), pair)[:, 0]

    def frozen_weights(self) -> Weights:
        return self.frozen.weights


def _as_maps(stored: Tensor) -> Tensor:
    """Channels first again, and in float32 unless autocast chooses the precision."""
    maps = stored.permute(0, 3, 1, 2)
    return maps if torch.is_autocast_enabled(maps.device.type) else maps.float()


def _fine_view(width: int, stride: int) -> nn.Module:
    squares = nn.Conv2d(3, width, stride, stride, bias=False)
    return nn.Sequential(Normalize(), squares, nn.BatchNorm2d(width), nn.ReLU(), conv_bn_relu(width, width))
