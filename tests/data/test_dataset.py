import cv2
import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt
from shapely import Point, box
from torch.utils.data import DataLoader

from macn.annotations import KNOWN_CLASSES
from macn.data import (
    GAP,
    UNLABELLED,
    PairDataset,
    Patch,
    PointSampler,
    RandomMasson,
    RandomScanner,
    RandomStain,
    RandomStructures,
    RandomTwoColours,
    RandomView,
    load_cases,
)
from macn.geometry import grid
from macn.stains import optical_density
from tests.tiny import DARK, PINK, disc, labelled, painted, written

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


def test_classes_nest_and_an_outline_wins_over_doubt(cases):
    duct, tract = map(cases[0].labels(grid(0, 0, 1), 3000).get, cases[0].classes)
    assert (duct[200, 2520], tract[200, 2520]) == (1, 1)
    assert (duct[200, 2550], tract[200, 2550]) == (UNLABELLED, 1)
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
            patch = Patch(rgb, {name: (real & (name == "Bile duct")).astype(np.uint8) for name in KNOWN_CLASSES}, mpp)
            ducts = patch.labels["Bile duct"]
            changed = abs(structures(patch, np.random.default_rng(seed)) - rgb.astype(int)).max(2) > 2
            added = (ducts == 1) & ~real
            assert not changed[real].any() and ducts[real].all()
            if structures.duct:
                assert not changed[distance_transform_edt(~added) * mpp > 3].any()
                drawn += changed[added].any()
            else:
                assert changed.any() and not added.any()
    assert drawn >= 4


@pytest.fixture
def three_tubes(tmp_path):
    slide = painted(tmp_path / "a.tiff", np.zeros((100, 200), bool))
    tubes = {"duct": [box(10, 10, 20, 20)], "ductule": [box(30, 10, 40, 20)], "artery": [box(50, 10, 60, 20)]}
    return labelled(slide, **tubes, region=[box(0, 0, 200, 100)], artery_region=[box(45, 0, 100, 100)])


def labels_along_the_tubes(row, classes):
    """Each class's label in the duct, the ductule, the artery, the arteries' own region, and outside that."""
    labels = load_cases([row], classes, ["train"])[0].labels(grid(0, 0, 1), 200)
    return [labels[name][15, [15, 35, 55, 80, 150]].tolist() for name in classes]


def test_each_class_has_its_own_labelled_area(three_tubes):
    assert labels_along_the_tubes(three_tubes, ["Artery", "Ductule", "Bile duct"]) == [
        [0, 0, 1, 0, UNLABELLED],
        [0, 1, 0, 0, 0],
        [1, 1, 0, 0, 0],
    ]


def test_the_sampler_shows_glass_only_when_asked(tmp_path):
    rgb = np.full((1500, 1500, 3), 245, np.uint8)
    rgb[:, :500] = PINK
    cases = load_cases(
        [labelled(written(tmp_path / "a.tiff", rgb), duct=[box(9, 9, 30, 30)])], ["Bile duct"], ["train"]
    )
    for anywhere, share_on_glass in ((0, 0), (1, 1 / 3)):
        sampler, rng = PointSampler(cases, 0, 0, 1, anywhere=anywhere), np.random.default_rng(0)
        assert np.mean([sampler(rng, 40)[1][0] > 550 for _ in range(300)]) == pytest.approx(share_on_glass, abs=0.07)


def test_masson_gets_as_dark_as_real_slides_with_bluer_tracts_and_clean_glass():
    rgb, tract = np.full((128, 128, 3), PINK, np.uint8), disc((128, 128), 64, 74, 40)
    rgb[:16] = 250
    patch = Patch(rgb, {name: (tract & (name == "Portal tract")).astype(np.uint8) for name in KNOWN_CLASSES}, 1.0)
    masson = RandomMasson(RandomStain(), chance=1)
    density = np.stack([optical_density(masson(patch, np.random.default_rng(seed))) for seed in range(30)])
    assert np.median(density[:, 20:, :, 1], axis=(1, 2)).max() > 1.9 and density[:, :16].max() < 0.05
    assert density[:, tract, 0].mean() > 1.3 * density[:, 20:, :15, 0].mean()
