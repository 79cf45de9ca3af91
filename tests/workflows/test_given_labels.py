"""Label files as viewers save them give the counts that their authors meant."""

import json
import zipfile

import numpy as np
import pytest
import shapely
import tifffile
from shapely import MultiPolygon, Point, box

import macn
from macn.annotations import read_annotations
from macn.results import ResultFolder
from tests.slides import files
from tests.tiny import DARK, PINK, disc, painted
from tests.workflows.test_segmentation import run

DUCTS = [box(x, 100, x + 60, 160) for x in (100, 400, 700)]
TRACTS = [box(x - 30, 70, x + 100, 200) for x in (100, 400, 700)]


def feature(geometry, name, kind="annotation"):
    properties = {"objectType": kind, "classification": {"name": name}}
    return {"type": "Feature", "geometry": shapely.geometry.mapping(geometry), "properties": properties}


@pytest.fixture
def summary(tmp_path):
    """Reports a folder that holds a slide and its label file."""
    (tmp_path / "in").mkdir()
    painted(tmp_path / "in" / "a.tiff", np.zeros((300, 900), bool))

    def report(features=None):
        if features:
            (tmp_path / "in" / "a.geojson").write_text(json.dumps(features))
        found = ResultFolder(macn.report_labels(tmp_path / "in", tmp_path / "out")[0]).summary
        return found["measurements"], " ".join(found["notices"])

    return report


def test_an_archive_of_geojson_is_read(summary, tmp_path):
    with zipfile.ZipFile(tmp_path / "in" / "a.zip", "w") as archive:
        archive.writestr("a.geojson", json.dumps([feature(duct, "Bile duct") for duct in DUCTS]))
        archive.writestr("__MACOSX/._a.geojson", "")
    assert summary()[0]["ducts"] == 3


def test_a_plural_is_its_class_and_an_unknown_class_is_named(summary):
    measured, notices = summary(list(map(feature, DUCTS, ["Bile duct", "bile_ducts", "Gallengang"], strict=False)))
    assert measured["ducts"] == 2 and "'Gallengang' (1)" in notices and "bile_ducts" not in notices


@pytest.mark.parametrize("kind", ["cell", "detection"])
def test_children_are_no_objects(summary, kind):
    children = [feature(box(x, 110, x + 10, 120), "Bile duct", kind) for x in range(105, 150, 12)]
    assert summary([*(feature(duct, "Bile duct") for duct in DUCTS), *children])[0]["ducts"] == 3


def test_each_part_of_a_merged_outline_is_an_object(summary):
    measured, _ = summary([feature(MultiPolygon(DUCTS), "Bile duct"), feature(MultiPolygon(TRACTS), "Portal tract")])
    assert (measured["ducts"], measured["tracts_with_duct"]) == (3, 3)


def test_a_group_within_a_class_is_of_that_class(summary, tmp_path):
    shapes = "".join(
        f'<Annotation Name="Annotation 1" Type="Polygon" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(outline.exterior.coords))
        + "</Coordinates></Annotation>"
        for outline, group in zip([*DUCTS, TRACTS[0]], ["Bile duct", "Damaged", "Mild", "Portal tract"], strict=True)
    )
    parents = {"Mild": "Damaged", "Damaged": "Bile duct", "Bile duct": "Portal tract", "Portal tract": "None"}
    groups = "".join(f'<Group Name="{name}" PartOfGroup="{parent}"/>' for name, parent in parents.items())
    (tmp_path / "in" / "a.xml").write_text(
        f"<ASAP_Annotations><Annotations>{shapes}</Annotations><AnnotationGroups>{groups}</AnnotationGroups>"
        "</ASAP_Annotations>"
    )
    measured, _ = summary()
    assert (measured["ducts"], measured["tracts"]) == (3, 1)


@pytest.mark.parametrize(
    ("ducts", "notice", "indeterminate"),
    [([], "no 'Bile duct' outlines", 3), ([Point(130, 130)], "points", 3), ([Point(130, 130), DUCTS[1]], "points", 2)],
)
def test_ducts_that_were_not_outlined_are_no_duct_loss(summary, ducts, notice, indeterminate):
    measured, notices = summary(
        [*(feature(t, "Portal tract") for t in TRACTS), *(feature(d, "Bile duct") for d in ducts)]
    )
    assert notice in notices and (measured["tracts_without_duct"], measured["tracts_indeterminate"]) == (
        0,
        indeterminate,
    )


def test_each_scene_has_outlines_in_its_own_pixels(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tiff") as writer:
        for width, x in ((700, 100), (300, 200)):
            rgb = np.where(disc((300, width), x, 150, 20)[..., None], DARK, files.canvas(width, 300, PINK))
            writer.write(rgb.astype(np.uint8), tile=(128, 128), metadata={"PhysicalSizeX": 1, "PhysicalSizeY": 1})
    (folder,) = run(tmp_path / "a.ome.tiff", tmp_path / "out")
    assert ResultFolder(folder).summary["measurements"]["ducts"] == 2
    ducts = [read_annotations(folder / f"scene-{number}.geojson").of("Bile duct") for number in (1, 2)]
    assert [duct.centroid.x for (duct,) in ducts] == pytest.approx([100, 200], abs=0.5)
