from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from shapely import Point

import macn
from macn.data import PairDataset, PointSampler, Split, load_cases
from macn.errors import ConfigError
from macn.inference import SlideInferer
from macn.inference.quantization import quantize
from macn.inference.runtimes import choose_runtime
from macn.networks import Shortcuts, load_model, save_model
from macn.slides import split_views
from macn.workflows import shortcuts
from tests.tiny import TINY, DarkIsDuct, dark_model, disc, labelled, painted

DISCS = [(100, 100, 60), (700, 120, 60), (400, 600, 4)]


class BlindToSpecksInLargeTiles(DarkIsDuct):
    def segment(self, detail, context):
        logits = super().segment(detail, context)
        specks_removed = -torch.nn.functional.max_pool2d(-logits, 15, 1, 7)
        opened = torch.nn.functional.max_pool2d(specks_removed, 15, 1, 7)
        return opened if max(detail.shape) > 128 else logits


class SeesASpeckInLargeTiles(DarkIsDuct):
    def segment(self, detail, context):
        logits = super().segment(detail, context)
        if max(detail.shape) > 128:
            logits[:, 1, 200:208, 300:308] = 9
        return logits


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
    assert passed.tile_px == 512 and [trial["lost"] for trial in passed.checks["tiles"]["tried"]] == [3, 0]


def test_a_shortcut_that_loses_one_small_duct_is_refused(split, monkeypatch):
    monkeypatch.setattr(shortcuts, "MAX_IOU_DROP", 1)
    model = replace(dark_model(sha256=None), network=BlindToSpecksInLargeTiles())
    passed = shortcuts.check_shortcuts(model, ["tiles"], split)
    assert passed.tile_px is None and [trial["lost"] for trial in passed.checks["tiles"]["tried"]] == [1, 1]


def test_a_shortcut_that_invents_a_small_duct_is_refused(split):
    model = replace(dark_model(sha256=None), network=SeesASpeckInLargeTiles())
    passed = shortcuts.check_shortcuts(model, ["tiles"], split)
    assert passed.tile_px is None
    assert all(trial["more_false"] and not trial["lost"] for trial in passed.checks["tiles"]["tried"])


def test_shortcuts_are_not_checked_on_a_patient_that_was_trained_on(split):
    model = dark_model(provenance={"validation": {"object_found": 50, "pixel_iou": 0.9}})
    assert "trained on" in shortcuts.why_not_checkable(model, split)
    assert shortcuts.why_not_checkable(model, Split([], split.validation, "")) is None


def test_int8_is_close_to_float_and_survives_the_file(manifest, trained, tmp_path):
    model, (case, *_) = load_model(trained), load_cases(manifest, ["Bile duct"], ["train"])
    pairs = PairDataset(PointSampler([case]), model.mpp, model.patch_px)
    taken = Shortcuts(256, quantize(model, (pairs[i]["image"] for i in range(16))), {"int8": {"used": True}})
    save_model(replace(model, shortcuts=taken), tmp_path / "model.pt")
    loaded = load_model(tmp_path / "model.pt")
    assert loaded.shortcuts == taken
    x, y = (
        shapely.get_coordinates(case.objects["Bile duct"].geometries[0].centroid)[0] - 96 * model.mpp / case.slide.mpp
    )
    views = [np.stack([view]) for view in split_views(case.slide.read(x, y, 192, 192, model.mpp), 32, 32)]
    rounded, exact = (choose_runtime(loaded, "cpu", False, name)(*views) for name in ("int8", "torch"))
    assert exact.max() > 0.5 and 0 < abs(rounded - exact).mean() < 0.02
    assert SlideInferer(loaded, runtime="int8").shortcuts_on(case.slide) == ["tiles", "int8"]
    assert SlideInferer(loaded, shortcuts=False).shortcuts_on(case.slide) == []


def test_training_ends_with_the_check(manifest, trained, tmp_path, monkeypatch):
    settings = {"epochs": 1, "steps_per_epoch": 1, "learning_rate": 1e-6, "shortcuts": ["tiles"]}
    with pytest.raises(ConfigError, match="int8"):
        macn.train(manifest, tmp_path, TINY, trained, shortcuts=["int9"])
    monkeypatch.setattr(shortcuts, "_MIN_FOUND", 1000)
    unchecked = load_model(macn.train(manifest, tmp_path, TINY, trained, **{**settings, "shortcuts": ["int8"]}))
    assert unchecked.shortcuts == Shortcuts(checks={"int8": {"used": False, "tried": []}})
    monkeypatch.setattr(shortcuts, "_MIN_FOUND", 0)
    monkeypatch.setattr(shortcuts, "_MIN_IOU", 0)
    checks = macn.inspect(macn.train(manifest, tmp_path, TINY, trained, **settings))["shortcuts"]
    assert list(checks) == ["tiles"] and all(check["tried"] for check in checks.values())
