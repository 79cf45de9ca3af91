"""Comparing models that were not trained here."""

import pytest
from shapely import box

import macn
from macn.annotations import DUCT
from macn.errors import ConfigError
from macn.figures.comparison import Place, telling_places
from macn.networks import load_model, save_model
from macn.tracking import store


@pytest.fixture(scope="module")
def from_elsewhere(manifest, trained, tmp_path_factory):
    """Two model files that no run has trained. The second finds nothing."""
    folder, model = tmp_path_factory.mktemp("elsewhere"), load_model(trained)
    save_model(model, folder / "before.pt")
    model.network.classify.bias.data[1] -= 50
    save_model(model, folder / "after" / "model.pt")
    return folder / "before.pt", folder / "after"


def test_any_evaluated_model_can_be_compared(manifest, from_elsewhere, tmp_path):
    before, after = (macn.evaluate(manifest, model) for model in from_elsewhere)
    assert [mistake["confidence"] for mistake in after["slides"][0]["mistakes"]] == [None] * after["object"]["labelled"]
    rows = macn.compare(["after", "before"], out=tmp_path)["rows"]
    assert [(row["method"], row["pixel_iou"]) for row in rows] == [("before", before["pixel"]["iou"]), ("after", 0)]
    assert (tmp_path / "comparison-predictions.png").exists()


def test_different_names_for_the_labels_are_given_as_the_cause(manifest, from_elsewhere):
    macn.evaluate(manifest, from_elsewhere[0])
    macn.evaluate(manifest, from_elsewhere[1], label_map={"Artery": DUCT})
    with pytest.raises(ConfigError, match="same `--set label_map="):
        macn.compare(["after", "before"])
    macn.evaluate(manifest, from_elsewhere[1], label_map={})
    assert len(macn.compare(["after", "before"])["rows"]) == 2


def test_the_picture_starts_where_the_models_differ():
    def false_alarm(x, confidence):
        return Place(None, DUCT, box(x, 0, x + 10, 10), True, confidence)

    first = [false_alarm(0, 0.99), false_alarm(100, 0.6), false_alarm(200, 0.7)]
    second = [false_alarm(2, 0.98), false_alarm(300, 0.5)]
    assert [place.box.bounds[0] for place in telling_places([first, second])] == [200, 300, 100, 2]


def test_the_loss_is_logged_during_an_epoch(trained):
    with store.connect() as client:
        experiments = [item.experiment_id for item in client.search_experiments()]
        (run,) = client.search_runs(experiments, f"tags.output_dir = '{trained.parent}'")[-1:]
        points = client.get_metric_history(run.info.run_id, "recent_loss")
    assert [point.step for point in points] == list(range(25, 201, 25)) and points[-1].value < points[0].value


@pytest.mark.parametrize("device", ["mps", "gpu", "cuda:99"])
def test_a_device_that_cannot_be_used_is_named(manifest, trained, tmp_path, device):
    with pytest.raises(ConfigError, match="device: "):
        macn.segment(manifest.with_name("b3.tiff"), trained, tmp_path, device=device)
    with pytest.raises(ConfigError, match="device: "):
        macn.train(manifest, tmp_path, "paper", pretrained=False, device=device)
