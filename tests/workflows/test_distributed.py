"""Two real processes under torchrun."""

import csv
import re

import pytest

import macn
from macn.files import CONFIGS, sha256
from macn.networks import load_model
from tests.tiny import TINY, python


def torchrun(*arguments):
    done = python(
        "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2", *arguments
    )
    assert done.returncode == 0, done.stderr
    return done


def test_training_pools_validation_over_processes(manifest, trained, tmp_path):
    rows = [f"{manifest.parent}/b{i}.tiff,{manifest.parent}/b{i}.geojson,{'val' if i else 'train'}" for i in range(4)]
    (tmp_path / "m.csv").write_text("\n".join(["slide,annotations,split", *rows]))
    files = [str(CONFIGS / "train.yaml"), TINY, str(CONFIGS / "finetune.yaml"), str(CONFIGS / "multi_gpu_train.yaml")]
    settings = ["--manifest", tmp_path / "m.csv", "--output_dir", tmp_path / "out", "--initial_model", trained]
    torchrun(
        "-m", "monai.bundle", "run", "training", "--config_file", files, *settings, "--epochs=2", "--steps_per_epoch=3"
    )
    pooled = load_model(tmp_path / "out" / "model.pt").provenance["validation"]
    alone = macn.evaluate(tmp_path / "m.csv", tmp_path / "out", "val", runtime="torch")
    assert len(alone["slides"]) == 3 and pooled["object_labelled"] == alone["object"]["labelled"]
    assert 0 < pooled["pixel_iou"] == pytest.approx(alone["pixel"]["iou"], abs=1e-3)


def test_slides_are_shared_out(manifest, trained, tmp_path):
    done = torchrun("-m", "macn", "segment", manifest, "--model", trained, "--out", tmp_path / "two")
    assert sorted(re.findall(r"(b\d).tiff: \d+ ducts", done.stderr)) == ["b0", "b1", "b2", "b3"]
    for folder in macn.segment(manifest, trained, tmp_path / "one"):
        assert sha256(folder / "mask.tiff") == sha256(tmp_path / "two" / folder.name / "mask.tiff")
    with (tmp_path / "two" / "cohort.csv").open() as table:
        assert [row["status"] for row in csv.DictReader(table)] == ["done"] * 4
