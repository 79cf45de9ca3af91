import json
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from macn.cli import app
from macn.errors import ConfigError
from macn.phantom import BiopsyPlan
from tests.tiny import TINY, python


def macn(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_help_imports_neither_torch_nor_monai():
    done = python("-X", "importtime", "-m", "macn", "--help")
    assert "segment" in done.stdout and " torch" not in done.stderr and " monai" not in done.stderr


def test_segmenting_with_a_compiled_model_imports_neither_torch_nor_monai(manifest, trained, tmp_path):
    def imported(out):
        options = ["--model", trained, "--out", tmp_path / out, "--set", "runtime=onnx", "--set", "device=cpu"]
        done = python("-X", "importtime", "-m", "macn", "segment", manifest.with_name("b3.tiff"), *options)
        assert done.returncode == 0, done.stderr
        return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}

    imported("first")
    computing, with_nothing_to_do = imported("second"), imported("second")
    assert "onnxruntime" in computing and not computing & {"torch", "monai", "mlflow"}
    assert not with_nothing_to_do & {"onnxruntime", "scipy.spatial", "torch"}
    assert (tmp_path / "first/b3/ducts.csv").read_text() == (tmp_path / "second/b3/ducts.csv").read_text()


@pytest.mark.parametrize(
    ("setting", "message"),
    [("treshold=0.4", "Did you mean 'threshold'"), ("shortcuts=maybe", "True or False"), ("label_map=x", "CLASS")],
)
def test_a_mistyped_setting_of_segment_is_refused(manifest, trained, tmp_path, setting, message):
    with pytest.raises(ConfigError, match=message):
        macn("segment", manifest, "--model", trained, "--out", tmp_path, "--set", setting)


def test_the_configs_can_be_found():
    assert Path(macn("configs").strip(), "finetune.yaml").is_file()


def test_inspect_each_kind_of_file(manifest, trained, tmp_path):
    slide, labels = manifest.with_name("b0.tiff"), manifest.with_name("b0.geojson")
    described = json.loads(macn("inspect", slide, "--annotations", labels, "--json", "--picture", tmp_path / "a.png"))
    assert described["mpp"] == 0.5 and described["labels"]["Portal tract"]["count"] == 2
    assert Image.open(tmp_path / "a.png").width > 1000
    alone = json.loads(macn("inspect", labels, "--json"))["labels"]["Bile duct"]
    assert alone["area_px"] == described["labels"]["Bile duct"]["area_um2"] * 4
    assert [row["split"] for row in json.loads(macn("inspect", manifest, "--json"))["rows"]] == [
        "train",
        "train",
        "val",
        "test",
    ]
    assert json.loads(macn("inspect", trained, "--json"))["classes"] == ["Bile duct"]
    assert "Portal tract" in macn("inspect", manifest) and "resnet10t" in macn("inspect", trained)


def test_json_is_all_that_is_printed_from_any_folder(manifest, trained, tmp_path):
    done = python(
        "-m", "macn", "evaluate", manifest, "--model", trained, "--split", "Validation", "--json", cwd=tmp_path
    )
    assert json.loads(done.stdout)["slides"][0]["slide"] == "b2.tiff" and not list(tmp_path.iterdir())


def test_an_error_is_one_message_with_the_remedy(tmp_path):
    Image.fromarray(np.zeros((50, 50, 3), np.uint8)).save(tmp_path / "crop.png")
    done = python("-m", "macn", "inspect", tmp_path / "crop.png")
    assert (
        done.returncode == 1 and done.stderr.count("\n") == 1 and "crop.png" in done.stderr and "--mpp" in done.stderr
    )


def test_train_then_segment_where_paths_look_like_expressions(manifest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    macn("train", manifest, "--out", "$run", "--preset", TINY, "--set", "learning_rate=1e-4", "--set", "epochs=1")
    macn("segment", manifest.with_name("b3.tiff"), "--model", "$run", "--out", "@results", "--format", "asap")
    assert (tmp_path / "@results" / "b3" / "ducts.xml").exists()
    with pytest.raises(ConfigError, match="Did you mean 'fast'"):
        macn("train", manifest, "--out", "x", "--preset", "fsat")


def test_the_demo_ends_at_a_report(tmp_path, monkeypatch, frozen_settings):
    monkeypatch.setattr("macn.workflows.demo.BiopsyPlan", partial(BiopsyPlan, 1.0, 0.3, 1.0, tracts=2, central_veins=1))
    settings = [f"--set={key}={json.dumps(value, default=str)}" for key, value in frozen_settings.items()]
    printed = macn("demo", "--out", tmp_path, *settings)
    (report,) = tmp_path.glob("results/*/report.html")
    assert "synthetic" in printed and printed.endswith(report.as_uri() + "\n")
