"""The multi-scale attention convolutional network (Su et al., Sensors 22(7):2679, 2022)."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.segmentation.deeplabv3 import ASPP

from macn.errors import ConfigError
from macn.networks.blocks import Decoder, DenseASPP, attend, conv_bn_relu, crop_to_detail, resize, zero_taps_beyond
from macn.networks.encoder import Encoder, Normalize
from macn.networks.segmenter import Segmenter


class MACN(Segmenter):
    """Two branches, one a magnification; the context branch weights the features of the detail branch.

    The input is (batch, 6, height, width): detail RGB, then context RGB, from 0 to 255. The output is
    (batch, 1 + num_classes, height, width) logits, background first. The defaults are the paper's model.

    Args:
        encoder, pretrained, encoder_options: see `Encoder`. A ResNet has output stride 16 by default.
        width, rates: channels and dilation rates of the pyramid.
        decoder_widths: channels of each decoder step, coarsest first. Empty leaves the decoder out.
        shared_encoder: both branches use one encoder.
        frozen_norm: see `Segmenter.train`. A shared encoder needs it, as the two magnifications differ in statistics.
        pyramid: `dense` (DenseASPP) or `aspp`.
        fusion: `attention`, `concatenation`, or `none` for no context branch.
        crop: crop the context features to the detail patch before fusing.
        patch_px: side of the training patches. Taps that are dilated past a whole patch only ever meet its padding, so
            they start at zero: random and untrained, they would add noise in any larger tile.
    """

    def __init__(
        self,
        num_classes: int = 1,
        encoder: str = "resnet101",
        pretrained: bool = True,
        encoder_options: Mapping[str, Any] | None = None,
        width: int = 256,
        rates: Sequence[int] = (3, 6, 12, 18, 24),
        decoder_widths: Sequence[int] = (128, 64, 32),
        shared_encoder: bool = False,
        frozen_norm: bool = False,
        pyramid: str = "dense",
        fusion: str = "attention",
        crop: bool = True,
        patch_px: int | None = None,
    ) -> None:
        super().__init__(locals())
        if pyramid not in ("dense", "aspp") or fusion not in ("attention", "concatenation", "none"):
            raise ConfigError(
                f"pyramid '{pyramid}', fusion '{fusion}': the pyramid is dense or aspp, "
                "the fusion is attention, concatenation or none."
            )
        if encoder_options is None and encoder.startswith("resnet"):
            encoder_options = {"output_stride": 16}
        self.encoder = Encoder(encoder, pretrained, encoder_options)
        *skip_channels, channels = self.encoder.channels

        def make_pyramid() -> nn.Module:
            made = DenseASPP(channels, width, rates) if pyramid == "dense" else ASPP(channels, rates, width)
            if patch_px:
                zero_taps_beyond(made, patch_px // self.encoder.strides[-1])
            return made

        self.pyramid = make_pyramid()
        self.context_pyramid = None if fusion == "none" else make_pyramid()
        separate = fusion != "none" and not shared_encoder
        self.context_encoder = Encoder(encoder, pretrained, encoder_options) if separate else None
        self.concatenate = conv_bn_relu(2 * width, width, 1) if fusion == "concatenation" else None
        self.crop = crop
        # The crop is centred only if the coarsest feature map divides into quarters.
        self.size_multiple = 4 * self.encoder.strides[-1]

        # An encoder that starts at a quarter of the resolution or less gets a shallow view of the pixels beside it.
        self.edges = None
        if len(decoder_widths) > len(skip_channels):
            self.edges = nn.Sequential(Normalize(), conv_bn_relu(3, decoder_widths[-1], stride=2))
            skip_channels.insert(0, decoder_widths[-1])
        widths = decoder_widths[: len(skip_channels)]
        self.decoder = Decoder(width, skip_channels[::-1][: len(widths)], widths)
        self.classify = nn.Conv2d(widths[-1] if widths else width, 1 + num_classes, 1)

    def forward(self, pair: Tensor) -> Tensor:
        if not torch.jit.is_scripting():
            self.check_size(pair)
        return self.segment(pair[:, :3], pair[:, 3:])

    def segment(self, detail: Tensor, context: Tensor) -> Tensor:
        maps = self.encoder(detail)
        fused = self.pyramid(maps[-1])
        if self.context_pyramid is not None:
            aligned = self.context_features(context, fused)
            if self.concatenate is None:
                fused = attend(fused, aligned)
            else:
                fused = self.concatenate(torch.cat([fused, aligned], 1))
        skips = maps[:-1]
        if self.edges is not None:
            skips.insert(0, self.edges(detail))
        return resize(self.classify(self.decoder(fused, skips)).float(), detail)

    def context_features(self, context: Tensor, like: Tensor) -> Tensor:
        """L of the fusion equation, laid over the detail features `like`."""
        assert self.context_pyramid is not None
        maps = self.encoder(context) if self.context_encoder is None else self.context_encoder(context)
        features = self.context_pyramid(maps[-1])
        return crop_to_detail(features, like) if self.crop else resize(features, like)

    def attention(self, pair: Tensor) -> Tensor | None:
        if self.context_pyramid is None or self.concatenate is not None:
            return None
        aligned = self.context_features(pair[:, 3:], self.encoder(pair[:, :3])[-1])
        return resize(torch.sigmoid(aligned).float().mean(1, keepdim=True), pair)[:, 0]
