"""Fine-tuning can't do harm."""

from dataclasses import replace

import pytest
import torch

import macn
from macn.annotations import read_annotations, write_geojson
from macn.errors import ConfigError
from macn.networks import class_logits, load_model, save_model
from tests.tiny import TINY


def rows_with(manifest, folder, *classes):
    """The manifest's training and validation slides, with the labels of some classes only."""
    rows = []
    for name, split in (("b0", "train"), ("b1", "train"), ("b2", "val")):
        shapes = read_annotations(manifest.with_name(f"{name}.geojson")).shapes
        write_geojson(folder / f"{name}.geojson", [shape for shape in shapes if shape.label in classes])
        rows.append({"image": manifest.with_name(f"{name}.tiff"), "label": folder / f"{name}.geojson", "split": split})
    return rows


def same_weights(first, second):
    return all(
        map(torch.equal, first.network.learned_state().values(), second.network.learned_state().values(), strict=False)
    )


def test_a_training_that_ruins_the_model_hands_back_the_starting_one(manifest, trained, tmp_path, caplog):
    tuned = load_model(macn.train(manifest, tmp_path, TINY, trained, epochs=1, steps_per_epoch=6, learning_rate=5.0))
    check = tuned.provenance["fine_tuning"]
    assert same_weights(tuned, load_model(trained)) and "is the starting model" in caplog.text
    assert not check["improved"] and check["after"]["counts_f1"] < check["before"]["counts_f1"]
    assert tuned.provenance["validation"] == check["before"]


def test_a_better_model_replaces_its_parent_and_keeps_what_that_knew(manifest, trained, tmp_path):
    weak = load_model(trained).with_threshold(0.85)
    weak.network.classify.bias.data[1] -= 6
    caveats = {"notices": ["Never saw Masson."], "cross_validation": {"counts_f1": 0.5}}
    save_model(replace(weak, appearance=[[1.0] * 7], provenance=caveats), tmp_path / "weak.pt")
    tuned = load_model(
        macn.train(
            manifest,
            tmp_path / "a",
            "cnn",
            tmp_path / "weak.pt",
            epochs=1,
            steps_per_epoch=60,
            learning_rate=0.01,
            augmentations=[],
        )
    )
    assert tuned.provenance["fine_tuning"]["improved"] and not same_weights(tuned, weak)
    assert tuned.threshold == 0.85 and tuned.notices == ["Never saw Masson."]
    assert tuned.appearance[0] == [1.0] * 7 and len(tuned.appearance) > 100
    assert tuned.provenance["ancestor_cross_validation"] == {"counts_f1": 0.5}
    assert "cross_validation" not in tuned.provenance


def test_labels_of_ducts_alone_leave_the_tracts_of_one_network_as_they_were(manifest, tmp_path):
    first = macn.train(manifest, tmp_path / "a", TINY, classes=["Bile duct", "Portal tract"], steps_per_epoch=80)
    ducts_only = rows_with(manifest, tmp_path, "Bile duct")[:2]
    settings = {"epochs": 1, "steps_per_epoch": 60, "learning_rate": 0.01, "validation_share": 0.0}
    tuned = macn.train(ducts_only, tmp_path / "b", TINY, first, **settings)
    before, after = (
        macn.evaluate(manifest, model)["classes"]["Portal tract"]["pixel"]["iou"] for model in (first, tuned)
    )
    assert before > 0.4 and after == pytest.approx(before, abs=0.05)
    assert not same_weights(load_model(first), load_model(tuned))


def test_one_class_has_no_gradient_through_another_classes_output(trained):
    network = load_model(trained).network
    network.fix_background()
    class_logits(network(255 * torch.rand(1, 6, 64, 64))).sum().backward()
    assert not network.classify.weight.grad[0].any() and network.classify.weight.grad[1].any()


def test_a_first_stage_learns_and_knows_only_slides_with_tract_labels(manifest, two_stages, tmp_path):
    parent = load_model(two_stages)
    settings = {
        "epochs": 1,
        "steps_per_epoch": 2,
        "validation_share": 0.0,
        "pairs_per_slide": 9,
        "tract_pairs_per_slide": 9,
    }
    new_slide = {"image": manifest.with_name("b3.tiff"), "label": manifest.with_name("b3.geojson")}
    with_tracts = load_model(macn.train([new_slide], tmp_path / "a", "fast", two_stages, **settings))
    assert not same_weights(with_tracts.first_stage, parent.first_stage)
    assert len(with_tracts.first_stage.appearance) > len(parent.first_stage.appearance)

    write_geojson(
        tmp_path / "ducts.geojson", [s for s in read_annotations(new_slide["label"]).shapes if "duct" in s.label]
    )
    ducts_only = [{**new_slide, "label": tmp_path / "ducts.geojson"}]
    without = load_model(macn.train(ducts_only, tmp_path / "b", "fast", two_stages, **settings))
    assert same_weights(without.first_stage, parent.first_stage) and not same_weights(without, parent)
    assert without.first_stage.appearance == parent.first_stage.appearance
    assert len(without.appearance) > len(parent.appearance) and without.all_rules == parent.all_rules


def test_a_resume_refuses_another_scale_or_other_tract_labels(manifest, trained, tmp_path):
    rows, settings = rows_with(manifest, tmp_path, "Bile duct", "Portal tract"), {"epochs": 1, "steps_per_epoch": 1}
    macn.train(rows, tmp_path / "run", TINY, trained, **settings)
    with pytest.raises(ConfigError, match=r"mpp was 1\.5, is 2\.0"):
        macn.train(rows, tmp_path / "run", TINY, trained, **settings, mpp=2.0)
    with pytest.raises(ConfigError, match="labels was"):
        macn.train(rows_with(manifest, tmp_path, "Bile duct"), tmp_path / "run", TINY, trained, **settings)
