import shutil
from dataclasses import replace

import pytest

from macn.errors import ModelError
from macn.inference import runtimes
from macn.inference.unloaded import open_unloaded, with_weights
from macn.networks import load_model, save_model


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MACN_HOME", str(tmp_path / "home"))


@pytest.mark.parametrize("quickest", ["ONNX", "torch"])
def test_the_runtime_that_was_timed_quickest_is_kept_for_this_processor(trained, monkeypatch, quickest):
    timed = []

    def seconds_a_tile(runtime, *_):
        timed.append(runtime.description)
        return 1.0 if quickest in runtime.description else 2.0

    monkeypatch.setattr(runtimes, "seconds_a_tile", seconds_a_tile)
    for _ in range(2):
        assert quickest in runtimes.choose_runtime(open_unloaded(trained), "cpu", True, "auto").description
    assert len(timed) == 2
    monkeypatch.setattr(runtimes, "processor_features", lambda: "another processor")
    runtimes.choose_runtime(open_unloaded(trained), "cpu", True, "auto")
    assert len(timed) == 4


def test_a_model_is_described_alike_with_and_without_its_weights(trained):
    loaded = load_model(trained)
    for _ in range(2):
        unloaded = open_unloaded(trained)
        assert replace(with_weights(unloaded), network=loaded.network, provenance=loaded.provenance) == loaded
        assert unloaded.describe()["network"]["name"] == "MACN"


def test_weights_that_have_changed_since_the_model_was_opened_are_refused(trained, tmp_path):
    path = shutil.copy(trained, tmp_path / "model.pt")
    open_unloaded(path)
    opened = open_unloaded(path)
    save_model(load_model(path).with_threshold(0.9), path)
    with pytest.raises(ModelError, match="has changed"):
        with_weights(opened)
