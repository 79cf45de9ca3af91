import pytest
import torch
from torch.nn import functional

from macn.data import GAP, UNLABELLED
from macn.engine import FocalLoss


@pytest.fixture
def batch():
    generator = torch.Generator().manual_seed(0)
    return 3 * torch.randn(2, 2, 8, 8, generator=generator), torch.randint(2, (2, 1, 8, 8), generator=generator)


@pytest.mark.parametrize("gamma", [0, 0.5, 1, 2, 4])
def test_focal_loss_is_its_formula(batch, gamma):
    logits, labels = batch
    p_t = logits.double().softmax(1).gather(1, labels)
    assert FocalLoss(gamma)(logits, labels).item() == pytest.approx(
        (-((1 - p_t) ** gamma) * p_t.log()).mean().item(), 1e-5
    )


def test_gamma_zero_is_cross_entropy(batch):
    logits, labels = batch
    torch.testing.assert_close(FocalLoss(0)(logits, labels), functional.cross_entropy(logits, labels[:, 0]))


def test_unlabelled_pixels_do_not_count(batch):
    logits, labels = batch
    labels[..., 4:] = UNLABELLED
    loss = FocalLoss(1, dice_weight=1)
    value = loss(logits.requires_grad_(), labels)
    value.backward()
    assert not logits.grad[..., 4:].any()
    torch.testing.assert_close(value, loss(logits[..., :4], labels[..., :4]))
    assert loss(logits, torch.full_like(labels, UNLABELLED)) == 0


def test_certainty_gives_finite_gradients(batch):
    logits = (1000 * batch[0]).requires_grad_()
    FocalLoss(0.5)(logits, batch[1]).backward()
    assert logits.grad.isfinite().all()


def test_a_gap_is_background_that_counts_ten_times():
    logits = torch.tensor([0.0, 1.0]).view(1, 2, 1, 1)
    background, gap = (FocalLoss()(logits, torch.full((1, 1, 1, 1), label)) for label in (0, GAP))
    assert gap == pytest.approx(10 * background)
