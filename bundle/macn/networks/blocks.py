"""The parts between MACN's encoders and its output."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional


def conv_bn_relu(channels_in: int, channels_out: int, kernel: int = 3, rate: int = 1, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(channels_in, channels_out, kernel, stride, padding=rate * (kernel // 2), dilation=rate, bias=False),
        nn.BatchNorm2d(channels_out),
        nn.ReLU(inplace=True),
    )


def resize(features: Tensor, like: Tensor) -> Tensor:
    return functional.interpolate(features, size=like.shape[-2:], mode="bilinear", align_corners=False)


class DenseASPP(nn.Module):
    """Dilated convolutions in a row, each of which sees the input and all earlier outputs (Yang et al., 2018)."""

    def __init__(self, channels_in: int, width: int, rates: Sequence[int]) -> None:
        super().__init__()
        growth = width // 2
        self.layers = nn.ModuleList(
            nn.Sequential(conv_bn_relu(channels_in + i * growth, width, 1), conv_bn_relu(width, growth, 3, rate))
            for i, rate in enumerate(rates)
        )
        self.project = conv_bn_relu(channels_in + len(rates) * growth, width, 1)

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([features, layer(features)], 1)
        return self.project(features)


@torch.no_grad()
def zero_taps_beyond(pyramid: nn.Module, side: int) -> None:
    """Clear all but the centre of each 3 x 3 filter whose other taps can't land in a map of this side."""
    for conv in pyramid.modules():
        if isinstance(conv, nn.Conv2d) and conv.kernel_size == (3, 3) and conv.dilation[0] >= side:
            conv.weight.copy_(functional.pad(conv.weight[..., 1:2, 1:2], (1, 1, 1, 1)))


class Decoder(nn.Module):
    """Upsample, concatenate the encoder's features of that size, merge by convolution; repeat."""

    def __init__(self, channels_in: int, skip_channels: Sequence[int], widths: Sequence[int]) -> None:
        super().__init__()
        inputs = [channels_in, *widths[:-1]]
        self.reduce = nn.ModuleList(conv_bn_relu(c, w, 1) for c, w in zip(skip_channels, widths, strict=True))
        self.merge = nn.ModuleList(conv_bn_relu(c + w, w) for c, w in zip(inputs, widths, strict=False))

    def forward(self, features: Tensor, skips: list[Tensor]) -> Tensor:
        """`skips` are ordered finest first, as encoders give them."""
        for i, (reduce, merge) in enumerate(zip(self.reduce, self.merge)):  # noqa: B905 (TorchScript has no `strict`)
            skip = reduce(skips[-1 - i])
            features = merge(torch.cat([resize(features, skip), skip], 1))
        return features


def crop_to_detail(context: Tensor, detail: Tensor) -> Tensor:
    """The centre of the context features, which covers the same tissue as `detail`, at the size of `detail`."""
    height, width = detail.shape[-2] // 2, detail.shape[-1] // 2
    top, left = (context.shape[-2] - height) // 2, (context.shape[-1] - width) // 2
    return resize(context[:, :, top : top + height, left : left + width], detail)


def attend(detail: Tensor, context: Tensor) -> Tensor:
    """The paper's fusion, Y = (1 + sigmoid(L)) * H."""
    return (1 + torch.sigmoid(context)) * detail
