"""A real MONAI Label server, sent what QuPath sends."""

import shutil

import numpy as np
import pytest
import requests
import shapely

import macn
from macn.annotations import DUCT, read_annotations
from macn.files import sha256
from macn.networks import load_model, save_model
from macn.slides import open_slide
from tests.servers import running
from tests.serving.qupath import QuPath


@pytest.fixture(scope="module")
def served(manifest, trained, tmp_path_factory):
    """The client, the slides' folder, and a model that draws its outlines far too wide."""
    slides = tmp_path_factory.mktemp("slides")
    for name in ("b2", "b3"):
        shutil.copy(manifest.with_name(f"{name}.tiff"), slides)
    model = tmp_path_factory.mktemp("weak") / "model.pt"
    wide = load_model(trained).with_threshold(0.05)
    wide.network.classify.bias.data[1] += 2
    save_model(wide, model)
    with running("serve", slides, "--model", model, "--port", 0) as (address, _):
        yield QuPath(address), slides, model


def assert_agrees_with_segment(qupath, slide, model, out):
    ducts = read_annotations(macn.segment(slide, model, out)[0] / "ducts.geojson").of(DUCT)
    # The region ends just past the middle of a duct, which must still come back whole.
    right = int(max(ducts, key=lambda duct: duct.area).centroid.x) + 2
    expected = [duct for duct in ducts if duct.centroid.x <= right]
    for box, wanted in (((0, 0, right, 5000), expected), ((0, 0, 0, 0), ducts)):
        drawn = [polygon for name, polygon in qupath.infer(slide.stem, box) if name == DUCT]
        assert len(drawn) == len(wanted) > 0
        assert shapely.union_all(drawn).symmetric_difference(shapely.union_all(wanted)).area < 0.01 * sum(
            shapely.area(wanted)
        )


def test_the_labelling_loop(served, manifest, tmp_path):
    qupath, slides, model = served
    info = qupath.info()
    assert info["models"]["macn"]["labels"] == [DUCT] and info["models"]["macn"]["sha256"] == sha256(model)
    assert qupath.exists("b3") and not qupath.exists("b0")
    assert_agrees_with_segment(qupath, slides / "b3.tiff", model, tmp_path)

    unsized = qupath.request("POST", "/infer/wsi/macn?image=b3").json()["annotations"]
    assert len(unsized) == len(qupath.infer("b3"))

    slide, truth = open_slide(slides / "b3.tiff"), read_annotations(manifest.with_name("b3.geojson"))
    offer = qupath.next_sample("b3", 256)
    assert offer["bbox"][2:] == [256, 256] and offer["uncertainty"] > 0
    half = slide.width // 2
    qupath.rectangle = (0, 0, half, slide.height)
    on_the_left = qupath.segmentation_tool("b3")
    qupath.submit_rectangle(slide, truth.shapes)
    qupath.rectangle = right = (half, 0, half, slide.height)
    on_the_right = qupath.annotations_command("b3")
    qupath.rectangle = right  # It has to be drawn again.
    qupath.submit_rectangle(slide, truth.shapes)
    assert len(on_the_left) + len(on_the_right) == len(unsized)
    with pytest.raises(OSError, match="All tissue of b3 is labelled"):
        qupath.next_sample("b3", 256)
    assert qupath.next_sample(side=256)["id"] == "b2"

    outcome = qupath.train(epochs=1, steps_per_epoch=5)
    assert outcome["served"] and outcome["iou_after"] > outcome["iou_before"]
    learned = read_annotations(slides / "macn" / "b3" / "reviewed.geojson").of(DUCT)
    assert len(learned) == len(truth.of(DUCT))
    tuned = slides / "macn" / "models" / "0001" / "model.pt"
    assert qupath.info()["models"]["macn"]["sha256"] == sha256(tuned)
    assert_agrees_with_segment(qupath, slides / "b3.tiff", tuned, tmp_path)


def test_what_the_server_refuses(served, manifest):
    qupath, slides, _ = served
    outside = str(manifest.with_name("b0.tiff"))
    for image, params in ((outside, {}), (f"../{manifest.parent.name}/b0", {})):
        with pytest.raises(OSError, match=r"400.*no slide"):
            qupath.infer(image, **params)
        assert not qupath.exists(image)
    with pytest.raises(OSError, match=r"400.*no slide"):
        qupath.request("POST", "/infer/wsi/macn?image=b3", json={"params": {"image": outside}})
    with pytest.raises(OSError, match=r"400.*--mpp"):
        qupath.infer(None, upload=np.zeros((64, 64, 3), np.uint8))
    assert requests.get(f"{qupath.address}/info/", headers={"Origin": "http://example.invalid"}).status_code == 403
    assert requests.delete(f"{qupath.address}/datastore/image?id=b3").status_code == 405
    assert (slides / "b3.tiff").exists()
