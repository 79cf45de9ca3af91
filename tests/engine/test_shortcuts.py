from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from shapely import Point, box

import macn
from macn.data import PairDataset, PointSampler, Split, load_cases
from macn.engine import shortcuts
from macn.errors import ConfigError
from macn.inference import SlideInferer, find_objects
from macn.inference.quantization import quantize
from macn.inference.runtimes import choose_runtime
from macn.networks import Shortcuts, load_model, save_model
from macn.slides import find_tissue, split_views
from tests.tiny import TINY, DarkIsDuct, dark_model, disc, labelled, on_torch, painted

DISCS = [(100, 100, 60), (700, 120, 60), (400, 600, 4)]


class BlindToSpecks(DarkIsDuct):
    def segment(self, detail, context):
        return -torch.nn.functional.max_pool2d(-super().segment(detail, context), 15, 1, 7)


class FailsOnLargeTiles(DarkIsDuct):
    def segment(self, detail, context):
        return super().segment(detail, context) * (max(detail.shape) <= 512)


@pytest.fixture
def split(tmp_path):
    slide = painted(tmp_path / "a.tiff", np.any([disc((800, 900), *d) for d in DISCS], 0))
    row = labelled(slide, duct=[Point(x, y).buffer(radius) for x, y, radius in DISCS])
    cases = load_cases([row], ["Bile duct"], ["train"])
    return Split(cases, cases, "")


def test_the_largest_tile_that_keeps_the_answer_is_taken(split):
    passed = shortcuts.check_shortcuts(replace(dark_model(sha256=None), network=FailsOnLargeTiles()), ["tiles"], split)
    assert passed.tile_px == 512 and [trial["lost"] for trial in passed.checks["tiles"]["tried"]] == [2, 0]


def test_a_screen_that_loses_one_small_duct_is_refused_though_the_iou_holds(split):
    model = dark_model(sha256=None)
    passed = shortcuts.check_shortcuts(model, ["screen"], split, replace(model, network=BlindToSpecks()))
    check = passed.checks["screen"]
    assert passed.screen is None and check["tried"][0]["lost"] == 1
    assert check["exact_iou"] - check["tried"][0]["iou"] < shortcuts.MAX_IOU_DROP
    assert shortcuts.check_shortcuts(model, ["screen"], split, model).screen is model


def test_a_screen_saves_work_and_keeps_the_result_but_not_on_unfamiliar_slides(split):
    slide, model = split.train[0].slide, dark_model()
    everywhere, screened = box(0, 0, 900, 800), replace(model, shortcuts=Shortcuts(screen=dark_model(mpp=2.0)))

    def run(model, **options):
        probabilities = on_torch(model)(slide, everywhere, **options)
        return find_objects(probabilities, model), probabilities.corners()

    (expected, all_tiles), (found, tiles) = run(model), run(screened)
    assert found == expected and len(tiles) < len(all_tiles) / 3
    found, some_tiles = run(screened, only=box(650, 70, 750, 170))
    assert found == [expected[1]] and some_tiles < tiles
    assert run(replace(screened, appearance=[[0.0] * 7])) == (expected, all_tiles)


def test_int8_is_close_to_float_and_survives_the_file(manifest, trained, tmp_path):
    model, (case, *_) = load_model(trained), load_cases(manifest, ["Bile duct"], ["train"])
    pairs = PairDataset(PointSampler([case]), model.mpp, model.patch_px)
    taken = Shortcuts(256, model, quantize(model, (pairs[i]["image"] for i in range(16))), {"int8": {"used": True}})
    save_model(replace(model, shortcuts=taken), tmp_path / "model.pt")
    loaded = load_model(tmp_path / "model.pt")
    assert replace(loaded.shortcuts, screen=model) == taken
    x, y = shapely.get_coordinates(case.objects[0].geometries[0].centroid)[0] - 96 * model.mpp / case.slide.mpp
    views = [np.stack([view]) for view in split_views(case.slide.read(x, y, 192, 192, model.mpp), 32, 32)]
    rounded, exact = (choose_runtime(loaded, torch.device("cpu"), False, name)(*views) for name in ("int8", "torch"))
    assert exact.max() > 0.5 and 0 < abs(rounded - exact).mean() < 0.02
    tissue = find_tissue(case.slide)
    assert SlideInferer(loaded, runtime="int8").shortcuts_on(case.slide, tissue) == ["tiles", "screen", "int8"]
    assert SlideInferer(loaded, shortcuts=False).shortcuts_on(case.slide, tissue) == []


def test_training_ends_with_the_check(manifest, trained, tmp_path, monkeypatch):
    settings = {"epochs": 1, "steps_per_epoch": 1, "learning_rate": 1e-6, "shortcuts": ["tiles", "screen"]}
    with pytest.raises(ConfigError, match="int8"):
        macn.train(manifest, tmp_path, TINY, trained, shortcuts=["int9"])
    monkeypatch.setattr(shortcuts, "_MIN_FOUND", 1000)
    unchecked = load_model(macn.train(manifest, tmp_path, TINY, trained, **{**settings, "shortcuts": ["int8"]}))
    assert unchecked.shortcuts == Shortcuts(checks={"int8": {"used": False, "tried": []}})
    monkeypatch.setattr(shortcuts, "_MIN_FOUND", 0)
    monkeypatch.setattr(shortcuts, "_MIN_IOU", 0)
    checks = macn.inspect(macn.train(manifest, tmp_path, TINY, trained, **settings))["shortcuts"]
    assert list(checks) == ["tiles", "screen"] and all(check["tried"] for check in checks.values())
