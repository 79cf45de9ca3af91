"""The five single-magnification networks that the paper compares MACN with."""

from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.segmentation.fcn import FCNHead

from macn.errors import ConfigError, did_you_mean
from macn.networks.blocks import conv_bn_relu, resize
from macn.networks.encoder import Encoder, Normalize
from macn.networks.segmenter import Segmenter

_FROM_SMP = {"unet": "Unet", "deeplabv3": "DeepLabV3", "deeplabv3plus": "DeepLabV3Plus"}
ARCHITECTURES = ("fcn", "segnet", *_FROM_SMP)


class Baseline(Segmenter):
    """Takes the same pairs as MACN and looks at the detail patch alone.

    SegNet needs the pooling indices of its own VGG-like encoder: it ignores `encoder` and starts from random weights.
    """

    def __init__(
        self,
        architecture: str,
        num_classes: int = 1,
        encoder: str = "resnet101",
        pretrained: bool = True,
        frozen_norm: bool = False,
    ) -> None:
        super().__init__(locals())
        outputs = 1 + num_classes
        if architecture == "segnet":
            self.body = nn.Sequential(Normalize(), SegNet(outputs))
        elif architecture == "fcn":
            self.body = nn.Sequential(FCN(Encoder(encoder, pretrained, {"output_stride": 8}), outputs))
        elif architecture in _FROM_SMP:
            import segmentation_models_pytorch as smp  # Slow, and MACN doesn't need it.

            # The weights come through `Encoder`, so that all networks start alike and fail alike.
            start = Encoder(encoder, pretrained)
            network = getattr(smp, _FROM_SMP[architecture])(f"tu-{encoder}", encoder_weights=None, classes=outputs)
            network.encoder.model.load_state_dict(start.body.state_dict())
            self.body = nn.Sequential(start.normalize, network)
        else:
            raise ConfigError(
                f"architecture: there is no '{architecture}'. {did_you_mean(architecture, ARCHITECTURES)}"
            )

    def forward(self, pair: Tensor) -> Tensor:
        return self.segment(pair[:, :3], pair[:, 3:])

    def segment(self, detail: Tensor, context: Tensor) -> Tensor:
        return resize(self.body(detail).float(), detail)


class FCN(nn.Module):
    """torchvision's FCN head on a dilated encoder."""

    def __init__(self, encoder: Encoder, outputs: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = FCNHead(encoder.channels[-1], outputs)

    def forward(self, rgb: Tensor) -> Tensor:
        return self.head(self.encoder(rgb)[-1])


class SegNet(nn.Module):
    """SegNet-Basic (Badrinarayanan et al., 2017): the decoder unpools with the encoder's pooling indices."""

    def __init__(self, outputs: int, width: int = 64, depth: int = 4) -> None:
        super().__init__()
        self.down = nn.ModuleList(conv_bn_relu(width if i else 3, width, 7) for i in range(depth))
        self.up = nn.ModuleList(conv_bn_relu(width, width, 7) for _ in range(depth))
        self.classify = nn.Conv2d(width, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        indices: list[Tensor] = []
        for layer in self.down:
            features, where = functional.max_pool2d(layer(features), 2, return_indices=True)
            indices.append(where)
        for layer in self.up:
            features = layer(functional.max_unpool2d(features, indices.pop(), [2, 2]))
        return self.classify(features)
