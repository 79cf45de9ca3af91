import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from shapely import Point, box
from torch.utils.data import DataLoader

from macn.data import (
    GAP,
    UNLABELLED,
    PairDataset,
    PointSampler,
    RandomScanner,
    RandomStain,
    RandomStructures,
    RandomTwoColours,
    RandomView,
    load_cases,
)
from macn.geometry import grid
from tests.tiny import DARK, PINK, disc, labelled, painted

SIZE = (1000, 3000)


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """Two like ducts on a wide slide; only the one at (2500, 200) is inside the labelled region."""
    slide = painted(
        tmp_path_factory.mktemp("wide") / "a.tiff", disc(SIZE, 2500, 200, 30) | disc(SIZE, 500, 700, 30), 0.5
    )
    row = labelled(
        slide,
        duct=[Point(2500, 200).buffer(30), Point(500, 700).buffer(30)],
        tract=[box(2400, 100, 2600, 300)],
        region=[box(1500, 0, 3000, 1000)],
        ignore=[box(2500, 150, 2560, 250)],
    )
    return load_cases([row], ["Bile duct", "Portal tract"], ["train"])


@pytest.mark.parametrize("view", [None, RandomView(), RandomView(any_angle=True, zoom=1.5, stretch=1.3)])
def test_both_magnifications_and_the_label_move_together(cases, view):
    dataset, with_duct = PairDataset(PointSampler(cases), 0.8, 64, view=view), 0
    for item in map(dataset.__getitem__, range(25)):
        detail, context, label = item["image"][0], item["image"][3], item["label"][0]
        wrong = ((detail < 135) != (label == 1)).astype(np.uint8)
        assert not cv2.erode(wrong, np.ones((2, 2))).any() and wrong.sum() < 25
        assert np.abs(cv2.resize(detail, (32, 32)).astype(int) - context[16:48, 16:48]).max() <= 1
        with_duct += (label == 1).any()
    assert 8 <= with_duct < 25


def test_classes_nest_and_a_duct_wins_over_doubt(cases):
    duct, tract = cases[0].labels(grid(0, 0, 1), 3000)
    assert (duct[200, 2520], tract[200, 2520]) == (1, 1)
    assert (duct[200, 2550], tract[200, 2550]) == (UNLABELLED, UNLABELLED)
    assert (duct[200, 2420], tract[200, 2420]) == (0, 1)
    assert (duct[:1000, :1500] == UNLABELLED).all()


def test_sampling_keeps_its_shares_and_stays_in_the_region(cases):
    sampler, rng = PointSampler(cases), np.random.default_rng(0)
    points = np.array([sampler(rng, 40)[1] for _ in range(600)])
    distance = np.hypot(*(points - (2500, 200)).T)
    assert points[:, 0].min() >= 1500
    assert 0.45 < (distance < 80).mean() < 0.65 and 0.15 < (distance > 350).mean() < 0.3


def test_a_pair_depends_on_seed_and_number_alone(cases):
    def make(seed):
        changes = RandomView(True, 1.5), [RandomTwoColours(RandomStain(trichrome=0.5), 0.7), RandomScanner()]
        return PairDataset(PointSampler(cases), 0.8, 64, seed, *changes)

    from_workers = next(iter(DataLoader(make(0), batch_sampler=[[7, 3]], num_workers=1)))["image"].numpy()
    assert np.array_equal(from_workers[1], make(0)[3]["image"])
    assert not np.array_equal(from_workers[1], make(1)[3]["image"])


def test_touching_ducts_are_taught_apart(tmp_path):
    slide = painted(tmp_path / "a.tiff", np.zeros((200, 200), bool))
    cases = load_cases(
        [labelled(slide, duct=[box(90, 90, 100, 110), box(100, 90, 110, 110)])], ["Bile duct"], ["train"]
    )
    for gap_px, objects in ((0, 1), (3, 2)):
        label = PairDataset(PointSampler(cases, 1, 0, 0), 1.0, 256, gap_px=gap_px)[0]["label"][0]
        assert cv2.connectedComponents((label == 1).astype(np.uint8))[0] == 1 + objects
        assert (label == GAP).any() == bool(gap_px)


@pytest.mark.parametrize("mpp", [0.25, 0.6, 1.4])
def test_drawn_ducts_are_labelled_and_real_ones_untouched(mpp):
    side = round(150 / mpp)
    real = disc((side, side), side / 4, side / 4, 10 / mpp)
    rgb, drawn = np.where(real[..., None], DARK, PINK).astype(np.uint8), 0
    rgb = (rgb * np.random.default_rng(0).uniform(0.6, 1, (side, side, 1))).astype(np.uint8)
    for seed in range(6):
        for structures in (RandomStructures(0, 1, 0), RandomStructures(1, 0, 0)):
            labels = real[None].astype(np.uint8)
            changed = abs(structures(rgb, labels, mpp, np.random.default_rng(seed)) - rgb.astype(int)).max(2) > 2
            added = (labels[0] == 1) & ~real
            assert not changed[real].any() and labels[0, real].all()
            if structures.duct:
                assert not changed[distance_transform_edt(~added) * mpp > 3].any()
                drawn += changed[added].any()
            else:
                assert changed.any() and not added.any()
    assert drawn >= 4
