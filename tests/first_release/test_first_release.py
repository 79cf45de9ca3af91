"""The files beside this one were written by MACN 0.1.0, from the drawn slide here and `settings.yaml`."""

import gzip
import json
import shutil
from pathlib import Path

import pytest
import torch

import macn
from macn.annotations import DUCT, read_annotations
from macn.data import UNLABELLED, load_cases
from macn.geometry import grid
from macn.metrics.bootstrap import resampled_iou
from macn.networks import load_model, save_model
from macn.results import ResultFolder, read_entry
from macn.scoring.cases import flat_scores
from macn.serving.label.datastore import SlideStore
from macn.slides import fingerprint
from macn.tracking.migrations import migrated_evaluation
from macn.workflows.review import Review

HERE = Path(__file__).parent


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_with_a_screen_gives_the_same_outlines(tmp_path, saved_again):
    model = HERE / "screened.pt"
    if saved_again:
        save_model(load_model(model), model := tmp_path / "again.pt")
    (folder,) = macn.segment(HERE / "slide.tiff", model, tmp_path, runtime="torch", mixed_precision=False)
    for name in ("ducts.geojson", "structures.geojson"):
        now, then = (read_annotations(place / name).shapes for place in (folder, HERE / "outlines"))
        assert len(now) == 4 and now == then
    assert json.loads((folder / "summary.json").read_text())["shortcuts"] == ["tiles", "tracts_first"]


def test_a_model_with_a_screen_is_fine_tuned(tmp_path):
    settings = {"epochs": 1, "steps_per_epoch": 2, "validation_share": 0.0}
    tuned = load_model(macn.train(HERE / "manifest.csv", tmp_path, "fast", HERE / "screened.pt", **settings))
    assert (tuned.classes, tuned.threshold, tuned.first_stage) == (["Bile duct", "Portal tract"], 0.6, None)


def test_a_checkpoint_gives_its_model_back_and_trains_on(tmp_path):
    shutil.copy(HERE / "run" / "last.pt", tmp_path)
    recipe = HERE / "manifest.csv", tmp_path, str(HERE / "settings.yaml")
    restored, original = load_model(macn.train(*recipe)), load_model(HERE / "screened.pt")
    pairs = 255 * torch.rand(1, 6, 64, 64)
    torch.testing.assert_close(restored.network(pairs), original.network(pairs))
    assert restored.threshold == 0.6
    macn.train(*recipe, epochs=2)
    state = torch.load(tmp_path / "last.pt", weights_only=True)
    assert (state["format_version"], state["iteration"], state["optimizer"]["state"][0]["step"]) == (2, 300, 300)


def test_an_evaluation_can_still_be_ranked():
    result = migrated_evaluation(json.loads((HERE / "run" / "evaluation.json").read_text()))
    assert flat_scores(result)["object_f1"] == 1
    assert resampled_iou([result]).mean() == pytest.approx(result["pixel"]["iou"])


def test_a_reviewed_result_keeps_its_counts_and_takes_more_decisions(tmp_path):
    folder = ResultFolder(shutil.copytree(HERE / "result", tmp_path / "slide"))
    first = (folder.path / "review.json").read_text()
    review = Review(folder, HERE / "slide.tiff")
    review.publish()
    measured = folder.summary["measurements"]
    keys = ("ducts", "ductules", "tracts", "tracts_without_duct", "candidates_to_review", "sections", "tissue_mm2")
    stored = json.loads(gzip.decompress((HERE / "result" / ".findings.json.gz").read_bytes()))
    assert [measured[key] for key in keys] == [2, 1, 4, 2, 1, 1, stored["biopsy"]["tissue_mm2"]]
    assert len([each for each in review.reading.history if each.when]) == len(json.loads(first)["decisions"])
    review.correct(lambda editor: editor.delete(["1"]))
    assert Review(folder).assessment.measurements.ducts == 1


def test_submissions_are_taken_into_the_store_of_corrections_once(tmp_path):
    (tmp_path / "slides").mkdir()
    shutil.copy(HERE / "slide.tiff", tmp_path / "slides")
    shutil.copytree(HERE / "submissions", tmp_path / "work" / "labels" / "slide.labels")
    store = SlideStore(tmp_path / "slides", tmp_path / "work", tmp_path, None)
    for _ in range(2):
        store.take_in_first_release()
    assert len(store.reading("slide").history) == 2
    then = [{"image": HERE / "slide.tiff", "label": HERE / "submissions" / "merged.geojson"}]
    (before,), (after,) = (load_cases(source, [DUCT], ["train"]) for source in (then, store.write_manifest()))
    old, new = (case.labels(grid(0, 0, 1), 320)[DUCT] for case in (before, after))
    assert len(after.labelled(DUCT)) == len(before.labelled(DUCT)) > 0
    assert (old == new)[old != UNLABELLED].all()


def test_a_folder_keeps_its_slide_and_patient(tmp_path):
    shutil.copy(HERE / "folder.json", tmp_path / ".macn.json")
    entry = read_entry(ResultFolder(tmp_path))
    assert (entry.fingerprint, entry.columns) == (fingerprint(HERE / "slide.tiff"), {"patient": "P1"})
