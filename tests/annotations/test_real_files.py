"""Files that other tools wrote."""

from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from macn.annotations import DUCT, read_annotations, write_asap, write_geojson

CONTENTS = {
    "aperio-layers.xml": ({"BALT hyperplasia": 9, "airspace enlargment": 5}, {}),
    "aperio-negative-regions.xml": ({"Layer 1": 1}, {"ruler": 10}),
    "asap-groups.xml": ({"malignant": 2, "benign": 2}, {}),
    "asap-mixed.xml": ({"Unclassified": 3}, {"point": 1, "ruler": 1}),
    "qupath-bare-feature.json": ({"brush": 1}, {}),
    "qupath-ellipses-points.geojson": ({"region2": 1, "Region1": 1}, {"point": 3}),
    "qupath-hole.geojson": ({"Unclassified": 1}, {}),
    "qupath-line.json": ({}, {"line": 1}),
    "qupath-name-only.geojson": ({"UT": 1, "I": 2}, {}),
    "same-shapes-aperio.xml": ({"Layer 1": 1, "Layer 3": 1, "Layer 4": 1}, {}),
    "same-shapes-qupath.json": ({"Tumor": 1, "Other": 1, "Negative": 1}, {}),
}


@pytest.fixture
def folder(real_data):
    return real_data / "formats" / "annotations"


def areas(path):
    return [shape.geometry.area for shape in read_annotations(path).shapes]


@pytest.mark.parametrize("name", CONTENTS)
def test_each_loads_and_can_be_exported(folder, tmp_path, name):
    annotations = read_annotations(folder / name)
    counts = {label: total["count"] for label, total in annotations.summary().items()}
    assert (counts, annotations.skipped) == CONTENTS[name]
    assert all(shape.geometry.is_valid for shape in annotations.shapes)

    for write, path in ((write_geojson, tmp_path / "out.geojson"), (write_asap, tmp_path / "out.xml")):
        write(path, annotations.shapes)
        assert sum(areas(path)) == pytest.approx(sum(areas(folder / name)), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "area"), [("qupath-hole.geojson", 7_827_735), ("aperio-negative-regions.xml", 172_538_643)]
)
def test_holes_stay_open(folder, name, area):
    assert areas(folder / name) == [pytest.approx(area, abs=1)]


def test_areas_are_those_that_imagescope_states(folder):
    stated = [float(region.get("Area")) for region in ElementTree.parse(folder / "aperio-layers.xml").iter("Region")]
    assert areas(folder / "aperio-layers.xml") == pytest.approx(stated, rel=0.01)


def test_two_viewers_agree_on_the_same_shapes(folder):
    aperio, qupath = (
        sorted((shape.geometry for shape in read_annotations(folder / name).shapes), key=lambda outline: outline.area)
        for name in ("same-shapes-aperio.xml", "same-shapes-qupath.json")
    )
    assert all((one ^ other).area < 1e-4 * one.area for one, other in zip(aperio, qupath, strict=True))


def test_gland_instances(real_data):
    path = real_data / "glas" / "labels" / "train_1.png"
    _, pixels = np.unique(np.asarray(Image.open(path)), return_counts=True)
    assert [outline.area for outline in read_annotations(path).of(DUCT)] == pixels[1:].tolist()
