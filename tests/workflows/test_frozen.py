"""The `fast` preset: two stages on a frozen encoder."""

import json
import shutil
import stat

import pytest
import torch

import macn
from macn.errors import ConfigError, ModelError
from macn.files import home, sha256
from macn.networks import FrozenMACN, load_model
from macn.networks.frozen_encoder import FrozenEncoder
from tests.tiny import python


def test_both_stages_learn_the_classes_that_are_labelled(manifest, two_stages):
    model, scores = load_model(two_stages), macn.evaluate(manifest, two_stages, runtime="torch")["classes"]
    assert (list(model.rules), list(model.first_stage.rules)) == (["Bile duct", "Artery"], ["Portal tract"])
    assert scores["Portal tract"]["object"]["recall"] == 1 and scores["Bile duct"]["pixel"]["iou"] > 0.3


def test_features_are_computed_once_for_all_seeds_and_folds(manifest, frozen_settings, two_stages, tmp_path):
    cache = home() / "cache" / "features"
    before = {path: path.stat().st_mtime_ns for path in cache.glob("*/*.pt")}
    one_slide = [{"image": manifest.with_name("b1.tiff"), "label": manifest.with_name("b1.geojson")}]
    macn.train(one_slide, tmp_path, **frozen_settings, seed=3, validation_share=0.0)
    assert before and {path: path.stat().st_mtime_ns for path in cache.glob("*/*.pt")} == before
    assert stat.S_IMODE(cache.stat().st_mode) == 0o700


def test_a_resumed_run_ends_in_the_same_model(manifest, frozen_settings, tmp_path):
    settings = {**frozen_settings, "epochs": 2, "validation_mm2": 0.05}
    unbroken = macn.train(manifest, tmp_path / "unbroken", **settings)
    # A dead link in the place of the model's scratch file ends the run just after its first checkpoint.
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken" / ".partial-model.pt").symlink_to(tmp_path / "nowhere" / "at all")
    with pytest.raises(OSError, match="partial-model"):
        macn.train(manifest, tmp_path / "broken", **settings)
    assert torch.load(tmp_path / "broken" / "last.pt", weights_only=True)["epoch"] == 1
    assert sha256(macn.train(manifest, tmp_path / "broken", **settings)) == sha256(unbroken)


@pytest.mark.parametrize("fusion", ["attention", "none"])
def test_training_on_stored_features_is_training_the_whole_network(frozen_settings, fusion):
    network = FrozenMACN(2, "test_vit", frozen_settings["encoder_weights"], fusion=fusion, patch_px=64).eval()
    pairs = (255 * torch.rand(2, 6, 64, 64)).requires_grad_()
    coarse = network.training_logits(network.fixed_features(pairs[:, :3], pairs[:, 3:]))
    torch.testing.assert_close(network(pairs), torch.nn.functional.interpolate(coarse, 64, mode="bilinear"))
    coarse.square().sum().backward()
    assert bool(pairs.grad[:, 3:].any()) == (fusion == "attention")
    assert all((weights.grad is None) == name.startswith("frozen.") for name, weights in network.named_parameters())


def test_adapters_learn_once_and_are_fixed_in_fine_tuning(manifest, frozen_settings, tmp_path):
    def adapters(path):
        return {name: weights for name, weights in torch.load(path)["model"].items() if name.startswith("frozen.")}

    settings = {**frozen_settings, "network_def#layers": [1, 3], "validation_share": 0.0}
    one_slide = [{"image": manifest.with_name("b1.tiff"), "label": manifest.with_name("b1.geojson")}]
    first = macn.train(one_slide, tmp_path / "first", ["fast", "adapted"], **settings, workers=1)
    assert adapters(first) and all(".adapter_" in name and weights.any() for name, weights in adapters(first).items())
    model, pixels = load_model(first), 255 * torch.rand(1, 3, 64, 64)
    plain = FrozenMACN(1, "test_vit", frozen_settings["encoder_weights"], layers=[1, 3], patch_px=64)
    assert not torch.allclose(model.network.frozen(pixels), plain.frozen(pixels), atol=1e-3)
    assert not model.first_stage.network.frozen.adapter_rank

    schedule = {"epochs": 1, "steps_per_epoch": 3, "pairs_per_slide": 30, "tract_pairs_per_slide": 30}
    tuned = macn.train(one_slide, tmp_path / "tuned", "fast", first, **schedule, validation_share=0.0)
    torch.testing.assert_close(adapters(tuned), adapters(first), rtol=0, atol=0)
    assert not torch.equal(load_model(tuned).network.classify.weight, model.network.classify.weight)


def test_a_first_stage_with_adapters_takes_its_own_patches_and_batches(manifest, frozen_settings, tmp_path):
    batches = []

    def note_batch(module, inputs):
        if isinstance(module, FrozenEncoder) and module.learns:
            batches.append(tuple(inputs[0].shape))

    settings = {**frozen_settings, "tract_network_def#layers": [1, 3], "tract_patch_px": 96, "validation_share": 0.0}
    one_slide = [{"image": manifest.with_name("b1.tiff"), "label": manifest.with_name("b1.geojson")}]
    with torch.nn.modules.module.register_module_forward_pre_hook(note_batch):
        model = load_model(macn.train(one_slide, tmp_path, ["fast", "adapted_tracts"], **settings))
    assert batches == [(6, 3, 96, 96)] * 3 and model.first_stage.tile_px == 96
    assert model.first_stage.network.frozen.adapter_rank and not model.network.frozen.adapter_rank


def test_the_model_file_names_the_encoders_weights_by_hash_alone(frozen_settings, two_stages):
    content, weights = torch.load(two_stages, weights_only=True), frozen_settings["encoder_weights"]
    assert not any(name.startswith("frozen.") for name in [*content["model"], *content["first_stage"]["model"]])
    assert content["network"]["arguments"]["encoder_weights"] == {"sha256": sha256(weights), "hub_id": None}
    assert weights.name not in repr(load_model(two_stages).describe())


def test_on_another_machine_the_weights_come_from_a_folder(frozen_settings, two_stages, tmp_path, monkeypatch):
    monkeypatch.setenv("MACN_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("MACN_WEIGHTS", str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(frozen_settings["encoder_weights"].read_bytes()[:-1] + b"!")
    with pytest.raises(ModelError, match=r"not on this machine.*MACN_WEIGHTS"):
        load_model(two_stages)
    shutil.copy(frozen_settings["encoder_weights"], tmp_path / "any name.safetensors")
    assert load_model(two_stages).network.frozen_weights().path.name == "any name.safetensors"


def test_without_a_network_the_error_says_what_to_copy(tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HOME", str(tmp_path))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    done = python("-m", "macn", "inspect", "starter")
    assert "model.safetensors into a folder, and set MACN_WEIGHTS" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        ({"encoder": "test_vit2"}, ModelError, "doesn't hold weights of 'test_vit2'"),
        ({"encoder_weights": "gone/weights.safetensors"}, ConfigError, "no file, folder or hub repository"),
        ({"pretrained": False}, ConfigError, "--preset cnn"),
        ({"network_def#layers": [40]}, ConfigError, "has the layers 0 to"),
    ],
)
def test_a_wrong_encoder_is_named(manifest, frozen_settings, tmp_path, change, error, message):
    with pytest.raises(error, match=message):
        macn.train(manifest, tmp_path, **{**frozen_settings, **change})


def test_an_exported_bundle_carries_the_weights(manifest, two_stages, tmp_path, monkeypatch):
    bundle, slide = macn.export(two_stages, tmp_path / "bundle"), manifest.with_name("b3.tiff")
    (own,) = macn.segment(slide, two_stages, tmp_path / "own", runtime="torch")
    monkeypatch.setenv("MACN_HOME", str(tmp_path / "another machine"))
    (theirs,) = macn.segment(slide, bundle / "models", tmp_path / "theirs", runtime="torch")
    assert sha256(own / "mask.tiff") == sha256(theirs / "mask.tiff")
    assert load_model(bundle / "models" / "mlflow" / "data" / "macn.pt").first_stage
    assert json.loads((theirs / "summary.json").read_text())["shortcuts"] == ["tracts_first"]


def test_onnx_runtime_runs_both_stages(manifest, two_stages, caplog):
    on_onnx, on_torch = (
        macn.evaluate(manifest, two_stages, mixed_precision=False, runtime=name)["classes"]
        for name in ("auto", "torch")
    )
    assert "can't run" not in caplog.text
    for name, scores in on_torch.items():
        assert on_onnx[name]["pixel"]["iou"] == pytest.approx(scores["pixel"]["iou"], abs=0.01)
