import json

import pytest
from PIL import Image

import macn
from macn.errors import ConfigError, ManifestError
from macn.networks import load_model
from macn.slides import fingerprint


@pytest.fixture(scope="module")
def crossed(manifest, frozen_settings, tmp_path_factory):
    out = tmp_path_factory.mktemp("crossed")
    settings = {**frozen_settings, "steps_per_epoch": 60}
    patients = [row["patient"] for row in macn.inspect(manifest)["rows"]]
    return out, macn.cross_validate(manifest, out, patients=[name.upper() for name in patients[1:3]], **settings)


def test_no_fold_saw_the_patient_that_it_is_scored_on_and_no_model_the_test_rows(manifest, crossed):
    out, result = crossed
    slides = {fingerprint(manifest.with_name(f"b{number}.tiff")): number for number in range(4)}
    seen = {
        folder: sorted(
            slides[slide] for slide in load_model(out / folder / "model.pt").provenance["history"]["trained"]
        )
        for folder in ("fold-1", "fold-2", ".")
    }
    assert seen == {"fold-1": [0, 2], "fold-2": [0, 1], ".": [0, 1, 2]}
    assert [slide["slide"] for slide in result["slides"]] == ["b1.tiff", "b2.tiff"]


def test_a_folds_score_is_that_of_its_model(manifest, crossed):
    out, result = crossed
    alone = macn.evaluate(manifest, out / "fold-2" / "scored.pt", "val")["slides"][0]
    assert alone["classes"]["Portal tract"]["object"]["found"] > 0
    assert {name: scores["object"] for name, scores in alone["classes"].items()} == {
        name: pytest.approx(scores["object"], abs=0.01) for name, scores in result["slides"][1]["classes"].items()
    }


def test_the_model_carries_the_figures_and_the_mistakes_are_shown(crossed):
    out, result = crossed
    figures = macn.inspect(out / "model.pt")["provenance"]["cross_validation"]
    assert (figures["patients"], figures["portal_tract_f1"]) == (2, result["classes"]["Portal tract"]["object"]["f1"])
    assert json.loads((out / "cross-validation.json").read_text())["counts_f1"] == result["counts_f1"]
    assert Image.open(out / "mistakes.png").width > 1000


def test_what_would_make_the_figures_untrue_is_refused(manifest, trained, tmp_path):
    with pytest.raises(ConfigError, match="was trained on it"):
        macn.cross_validate(manifest, tmp_path, initial_model=trained)
    with pytest.raises(ManifestError, match="no patient 'nobody'"):
        macn.cross_validate(manifest, tmp_path, patients=["nobody"])
    rows = [
        f"{manifest.parent}/b{number}.tiff,{manifest.parent}/b{number}.geojson,{name}"
        for number, name in enumerate("Aa")
    ]
    (tmp_path / "one.csv").write_text("\n".join(["slide,annotations,patient", *rows]))
    with pytest.raises(ManifestError, match="two patients or more"):
        macn.cross_validate(tmp_path / "one.csv", tmp_path)
