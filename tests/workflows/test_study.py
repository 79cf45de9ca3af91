import json

import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

import macn
from macn.errors import ConfigError, ModelError
from macn.files import sha256
from macn.metrics.bootstrap import interval, resampled_iou
from macn.workflows.bundle import CONFIGS, overlay
from macn.workflows.models import open_model
from macn.workflows.study import VARIANTS
from tests.tiny import TINY

CHOSEN = {"preset": [TINY], "variants": ["macn", "ablation_no_context"], "seeds": 2, "epochs": 1, "validation_share": 0}


@pytest.fixture(scope="module")
def studied(manifest, tmp_path_factory):
    out = tmp_path_factory.mktemp("study")
    return out, macn.study(manifest, out, **CHOSEN)


def test_each_variant_is_another_method():
    methods = set()
    for name in VARIANTS:
        parser = ConfigParser()
        parser.read_config([CONFIGS / "train.yaml", *overlay("small"), *([] if name == "macn" else overlay(name))])
        parser["pretrained"] = False
        network = parser.get_parsed_content("network_def").eval()
        assert network(torch.zeros(1, 6, 64, 64)).shape == (1, 2, 64, 64)
        with torch.no_grad():
            assert network.segment(torch.zeros(1, 3, 64, 128), torch.zeros(1, 3, 64, 96)).shape == (1, 2, 64, 128)
        methods.add((repr(network.arguments), parser["gamma"]))
    assert len(methods) == len(VARIANTS) == 15


def test_rows_are_the_means_of_their_seeds(studied):
    out, result = studied
    assert len(result["rows"]) == 2 and result["rows"][0]["pixel_iou"] >= result["rows"][1]["pixel_iou"]
    for row in result["rows"]:
        own = [json.loads(path.read_text())["pixel"]["iou"] for path in out.glob(f"{row['method']}-*/evaluation.json")]
        assert len(own) == len(row["runs"]) == 2 and row["pixel_iou"] == pytest.approx(np.mean(own))
    assert {path.name for path in out.glob("comparison*")} == {
        f"comparison{end}" for end in (".json", ".csv", "-iou.png", "-predictions.png")
    }


def test_a_study_resumes_and_refuses_other_settings(manifest, studied):
    out, first = studied
    (out / "macn-1" / "evaluation.json").unlink()
    before = {path: sha256(path) for path in out.glob("*/model.pt")}
    again = macn.study(manifest, out, **CHOSEN)
    assert [(row["pixel_iou"], len(row["runs"])) for row in again["rows"]] == [
        (row["pixel_iou"], 2) for row in first["rows"]
    ]
    assert before == {path: sha256(path) for path in out.glob("*/model.pt")}
    with pytest.raises(ConfigError, match="other settings"):
        macn.study(manifest, out, **{**CHOSEN, "epochs": 2})


def test_a_chosen_run_loads_from_the_registry(studied):
    out, result = studied
    row = next(row for row in result["rows"] if row["method"] == "ablation_no_context")
    with pytest.raises(ConfigError, match="one run, not 2"):
        macn.compare(["ablation_no_context"], register="ducts@best")
    with pytest.raises(ConfigError, match="doesn't allow the alias 'latest'"):
        macn.compare(row["runs"][:1], register="ducts@latest")
    macn.compare(row["runs"][:1], register="ducts@best")
    assert open_model("models:/ducts/latest").sha256 == open_model("models:/ducts/1").sha256
    assert open_model("models:/ducts@best").sha256 == sha256(out / "ablation_no_context-0" / "model.pt")
    with pytest.raises(ModelError, match="not in the registry"):
        open_model("models:/ducts@other")


def test_runs_scored_on_different_data_are_not_ranked(manifest, studied):
    macn.evaluate(manifest, studied[0] / "macn-0", "val")
    with pytest.raises(ConfigError, match="different data"):
        macn.compare(["macn", "ablation_no_context"])


def test_the_interval_matches_the_binomial_formula():
    """Each of 400 patients has one unit of duct, wholly found or wholly missed, so the IoU is a proportion."""
    regions = [{"overlap_um2": hit, "predicted_um2": hit, "labelled_um2": 1} for hit in [1, 1, 1, 0] * 100]
    result = {"slides": [{"patient": str(i), "regions": [region]} for i, region in enumerate(regions)]}
    reach = 1.96 * np.sqrt(0.75 * 0.25 / 400)
    assert interval(resampled_iou([result])) == pytest.approx([0.75 - reach, 0.75 + reach], abs=0.005)
