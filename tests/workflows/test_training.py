import json
import re
import shutil
from pathlib import Path

import pytest
import torch
from monai.bundle import ConfigWorkflow, ckpt_export, verify_net_in_out

import macn
from macn.annotations import read_annotations
from macn.errors import ConfigError, ManifestError, OutputError
from macn.files import CONFIGS, sha256
from macn.networks import load_model
from macn.tracking import store
from tests.tiny import TINY, python

META = str(CONFIGS / "metadata.json")


def test_a_trained_model_finds_ducts_in_an_unseen_slide(manifest, trained):
    scores = macn.evaluate(manifest, trained)
    assert [slide["slide"] for slide in scores["slides"]] == ["b3.tiff"]
    assert scores["pixel"]["iou"] > 0.3 and scores["object"]["found"] >= 1


def test_mlflow_has_the_whole_run(trained):
    with store.connect() as client:
        (run,) = client.search_runs([store.experiment_id(client, "MACN")], f"tags.model_sha256 = '{sha256(trained)}'")
        files = Path(client.download_artifacts(run.info.run_id, ""))
        history = client.get_metric_history(run.info.run_id, "val_counts_f1")
    assert run.info.status == "FINISHED" and (run.data.params["seed"], run.data.params["gamma"]) == ("0", "1.0")
    assert {f"val_pixel_{name}" for name in ("precision", "recall", "f1", "iou")} <= run.data.metrics.keys()
    assert max(metric.value for metric in history) == load_model(trained).provenance["validation"]["counts_f1"]
    assert [row["slide"] for row in json.loads((files / "split.json").read_text())["validation"]] == ["b2.tiff"]
    assert sha256(files / "model" / "model.pt") == sha256(trained) and (files / "examples.png").stat().st_size


def test_a_model_file_names_no_slide_or_folder(manifest, trained):
    described = repr(load_model(trained).describe())
    assert not re.search(r"\bb[0-3]\b", described)
    assert not any(text in described for text in (".tiff", str(manifest.parent), str(trained.parent)))


def test_a_seed_repeats_and_another_does_not(manifest, tmp_path):
    first, again, other = (macn.train(manifest, tmp_path / str(i), TINY, seed=s) for i, s in enumerate((0, 0, 1)))
    assert sha256(first) == sha256(again) != sha256(other)


def test_the_order_of_classes_does_not_decide_what_a_duct_is(manifest, tmp_path):
    classes = ["portal_tract", "Bile duct"]
    model = macn.train(manifest, tmp_path, TINY, classes=classes, mpp=1.0, epochs=1, steps_per_epoch=200)
    scores = macn.evaluate(manifest, model)
    assert scores["object"] == scores["classes"]["Bile duct"]["object"] and scores["pixel"]["iou"] > 0.3
    assert scores["classes"]["Portal tract"]["pixel"]["iou"] > 0.3
    (folder,) = macn.segment(manifest.with_name("b3.tiff"), model, tmp_path / "out")
    ducts = read_annotations(folder / "ducts.geojson").of("Bile duct")
    tracts = read_annotations(folder / "structures.geojson").of("Portal tract")
    assert 0 < sum(duct.area for duct in ducts) < sum(tract.area for tract in tracts) / 3


def test_the_last_epoch_is_validated_whatever_the_interval(manifest, tmp_path):
    model = load_model(macn.train(manifest, tmp_path, TINY, val_interval=5))
    assert model.provenance["epoch"] == 2 and model.provenance["validation"]["object_labelled"] > 0


@pytest.mark.parametrize(
    "change",
    [{"loss#gamma": 2.0}, {"train#dataset#sampler#tissue": 0.9}, {"mpp": 2.0}, {"optimizer#weight_decay": 0.5}],
)
def test_a_run_is_not_resumed_with_another_recipe(manifest, trained, change):
    with pytest.raises(ConfigError, match=f"{next(iter(change))} was"):
        macn.train(manifest, trained.parent, TINY, steps_per_epoch=100, **change)


def test_an_earlier_run_or_model_is_never_overwritten(manifest, trained, tmp_path):
    before = sha256(trained)
    with pytest.raises(ConfigError, match="seed was 0, is 5"):
        macn.train(manifest, trained.parent, TINY, steps_per_epoch=100, seed=5)
    with pytest.raises(ConfigError, match="view was"):
        macn.train(manifest, trained.parent, TINY, steps_per_epoch=100, **{"view#zoom": 1.2})
    shutil.copy(trained, tmp_path)
    with pytest.raises(OutputError, match="would replace it"):
        macn.train(manifest, tmp_path, TINY)
    assert sha256(trained) == sha256(tmp_path / "model.pt") == before


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"epohcs": 1}, "'epohcs'. Did you mean 'epochs'"),
        ({"network_def#widht": 8}, "Did you mean 'width'"),
        ({"train#datset#seed": 8}, "Did you mean 'dataset'"),
        ({"train#trainer#max_epoch": 8}, "Did you mean 'max_epochs'"),
        ({"epochs": 0}, "above 0"),
        ({"pretrained": "false"}, "True or False"),
        ({"classes": "Bile duct"}, "a list"),
        ({"patch_px": 50}, "multiples of 32"),
    ],
)
def test_a_wrong_setting_is_named(manifest, tmp_path, setting, message):
    with pytest.raises(ConfigError, match=message):
        macn.train(manifest, tmp_path, TINY, **setting)


def test_a_patient_on_both_sides_is_an_error(manifest, tmp_path):
    rows = [
        f"{manifest.parent}/b{i}.tiff,{manifest.parent}/b{i}.geojson,007,{s}" for i, s in enumerate(["train", "test"])
    ]
    (tmp_path / "m.csv").write_text("\n".join(["slide,annotations,patient,split", *rows]))
    with pytest.raises(ManifestError, match="007"):
        macn.train(tmp_path / "m.csv", tmp_path / "out", TINY)


def test_monais_own_command_names_a_mistyped_key(tmp_path):
    done = python(
        "-m", "monai.bundle", "run", "training", "--config_file", CONFIGS / "train.yaml", "--epoch", 1, cwd=tmp_path
    )
    assert done.returncode and "Did you mean 'epochs'?" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize(("name", "kind"), [("train", "train"), ("evaluate", "infer"), ("inference", "infer")])
def test_workflow_properties(manifest, trained, name, kind):
    files = [str(CONFIGS / f"{name}.yaml"), TINY][: 1 + (kind == "train")]
    inputs = {"dataset_dir": str(manifest)} | ({} if kind == "train" else {"model": str(trained)})
    workflow = ConfigWorkflow(files, workflow_type=kind, logging_file=False, **inputs)
    workflow.initialize()
    assert workflow.check_properties() == []


def test_monais_checks_and_export(trained, tmp_path):
    config = {"config_file": str(CONFIGS / "inference.yaml"), "meta_file": META, "model": str(trained)}
    verify_net_in_out("network_def", device="cpu", **config)
    ckpt_export("network_def", str(tmp_path / "model.ts"), str(trained), key_in_ckpt="model", **config)
    pairs = 255 * torch.rand(2, 6, 64, 64)
    torch.testing.assert_close(torch.jit.load(tmp_path / "model.ts").eval()(pairs), load_model(trained).network(pairs))
