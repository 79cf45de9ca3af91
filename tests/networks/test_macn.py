import pytest
import torch
from torch import nn
from torch.nn import functional

from macn.errors import ConfigError, ModelError
from macn.networks import MACN, Baseline, class_logits
from macn.networks.blocks import DenseASPP, crop_to_detail
from tests.tiny import python

SMALL = {"encoder": "resnet18", "pretrained": False, "width": 16, "rates": (1, 2)}


def pair(side=64):
    return 255 * torch.rand(2, 6, side, side, generator=torch.Generator().manual_seed(0))


def test_the_default_is_the_papers_network():
    with torch.device("meta"):
        network = MACN(pretrained=False)
    for encoder in (network.encoder, network.context_encoder):
        assert [len(encoder.body[f"layer{i}"]) for i in (1, 2, 3, 4)] == [3, 4, 23, 3]
    assert network.encoder is not network.context_encoder
    assert isinstance(network.pyramid, DenseASPP) and isinstance(network.context_pyramid, DenseASPP)
    assert network(torch.empty(1, 6, 256, 256, device="meta")).shape == (1, 2, 256, 256)


def test_fusion_is_one_plus_sigmoid_of_context_times_detail():
    network, seen = MACN(**SMALL).eval(), {}
    network.pyramid.register_forward_hook(lambda _, __, out: seen.update(H=out))
    network.context_pyramid.register_forward_hook(lambda _, __, out: seen.update(L=out))
    network.decoder.register_forward_pre_hook(lambda _, inputs: seen.update(Y=inputs[0]))
    network(pair(128))
    low = functional.interpolate(seen["L"][..., 2:6, 2:6], scale_factor=2, mode="bilinear")
    assert seen["Y"].abs().sum() > 0
    torch.testing.assert_close(seen["Y"], (1 + 1 / (1 + torch.exp(-low))) * seen["H"])


@pytest.mark.parametrize(("tile", "margin"), [(256, 128), (512, 64)])
def test_cropped_context_features_lie_over_the_same_tissue(tile, margin):
    """Each pixel holds its own coordinates, so a pooled feature says where it came from."""
    side = tile + 2 * margin
    wide = torch.stack(torch.meshgrid(torch.arange(side), torch.arange(side), indexing="xy")).float()[None]
    encode = nn.AvgPool2d(16)
    detail, context = encode(wide[..., margin:-margin, margin:-margin]), encode(functional.avg_pool2d(wide, 2))
    aligned = crop_to_detail(context, detail)
    torch.testing.assert_close(aligned[..., 1:-1, 1:-1], detail[..., 1:-1, 1:-1])
    assert (aligned - detail).abs().max() <= 8


@pytest.mark.parametrize(
    ("change", "uses_context"),
    [
        ({}, True),
        ({"crop": False}, True),
        ({"fusion": "concatenation"}, True),
        ({"pyramid": "aspp"}, True),
        ({"decoder_widths": ()}, True),
        ({"shared_encoder": True}, True),
        ({"fusion": "none"}, False),
    ],
)
def test_every_variant_trains_all_of_its_weights(change, uses_context):
    network, pairs = MACN(**SMALL, **change), pair().requires_grad_()
    network(pairs).square().mean().backward()
    assert all(parameter.grad is not None for parameter in network.parameters())
    assert bool(pairs.grad[:, 3:].any()) == uses_context


@pytest.mark.parametrize(
    ("encoder", "options"),
    [("mobilenetv3_small_050", None), ("convnext_atto", None), ("test_vit", {"img_size": 128})],
)
def test_any_timm_encoder(encoder, options):
    network = MACN(3, encoder, False, options, width=16).eval()
    assert network(pair(128)).shape == (2, 4, 128, 128)


@pytest.mark.parametrize("architecture", ["fcn", "segnet", "unet", "deeplabv3", "deeplabv3plus"])
def test_baselines_take_pairs(architecture):
    assert Baseline(architecture, 1, "resnet18", False).eval()(pair()).shape == (2, 2, 64, 64)


def test_one_class_is_a_softmax():
    logits = pair()[:, :2] / 50
    torch.testing.assert_close(class_logits(logits).sigmoid()[:, 0], logits.softmax(1)[:, 1])


def test_errors_say_what_would_work():
    with pytest.raises(ConfigError, match="128 would work"):
        MACN(**SMALL)(pair(112))
    with pytest.raises(ConfigError, match="resnet101"):
        MACN(encoder="resnet1o1")


def test_weights_that_cannot_be_had_are_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = python("-c", "import macn.networks as n; n.MACN(encoder='resnet18')")
    assert ModelError.__name__ in done.stderr and "`pretrained` to false" in done.stderr


def test_taps_that_training_cannot_reach_start_at_zero_and_change_no_patch():
    networks = []
    for patch_px in (None, 64):
        torch.manual_seed(0)
        networks.append(MACN(1, "resnet10t", False, width=8, rates=(3, 4), patch_px=patch_px).eval())
    patch, tile = 255 * torch.rand(1, 6, 64, 64), 255 * torch.rand(1, 6, 128, 128)
    assert torch.equal(*(network(patch) for network in networks))
    assert not torch.equal(*(network(tile) for network in networks))
