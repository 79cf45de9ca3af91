"""Any timm network as a feature extractor."""

import logging
from collections.abc import Mapping
from typing import Any

import timm
import torch
from timm.models.efficientnet import EfficientNetFeatures
from timm.models.mobilenetv3 import MobileNetV3Features
from torch import Tensor, nn

from macn.errors import ConfigError, ModelError, did_you_mean

# It warns that the classifier's weights are left over, as they always are for a feature extractor.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)


def check_encoder_name(name: str) -> None:
    if not timm.is_model(name):
        raise ConfigError(f"encoder: timm has no model '{name}'. {did_you_mean(name, timm.list_models())}")


class Encoder(nn.Module):
    """Turns RGB values from 0 to 255 into feature maps, finest first.

    Args:
        name: a timm model, with or without a weight tag.
        pretrained: start from the published weights. If they can't be had, that is an error.
        options: further arguments of `timm.create_model`, such as `output_stride`, `out_indices` or `img_size`.
    """

    def __init__(self, name: str, pretrained: bool, options: Mapping[str, Any] | None = None) -> None:
        super().__init__()
        check_encoder_name(name)
        try:
            self.body = timm.create_model(name, features_only=True, pretrained=pretrained, **(options or {}))
        except TypeError as error:
            raise ConfigError(f"encoder_options: '{name}' doesn't take {dict(options or {})} ({error}).") from error
        except Exception as error:
            if not pretrained:
                raise
            raise ModelError(
                f"The pretrained weights of '{name}' can't be loaded ({str(error).splitlines()[0]}). Copy them into "
                "the Hugging Face cache, choose another `encoder`, or set `pretrained` to false for a random start."
            ) from error
        if isinstance(self.body, EfficientNetFeatures | MobileNetV3Features):
            # Unlike timm's other encoders, these keep and run the stages after the last one that is asked for.
            del self.body.blocks[max(self.body.feature_info.get("stage")) :]
        self.channels: list[int] = self.body.feature_info.channels()
        self.strides: list[int] = self.body.feature_info.reduction()
        self.channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"
        self.normalize = Normalize(self.body.pretrained_cfg["mean"], self.body.pretrained_cfg["std"])

    def forward(self, rgb: Tensor) -> list[Tensor]:
        maps = self.body(self.normalize(rgb))
        return [features.permute(0, 3, 1, 2) for features in maps] if self.channels_last else maps


class Normalize(nn.Module):
    """The only normalisation of pixels. It is part of the network, so no caller can apply another."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: tuple[float, ...] = (0.485, 0.456, 0.406), std: tuple[float, ...] = (0.229, 0.224, 0.225)
    ) -> None:
        super().__init__()
        self.register_buffer("mean", 255 * torch.tensor(mean).view(1, 3, 1, 1))
        self.register_buffer("std", 255 * torch.tensor(std).view(1, 3, 1, 1))

    def forward(self, rgb: Tensor) -> Tensor:
        return ((rgb.float() - self.mean) / self.std).contiguous(memory_format=torch.channels_last)
