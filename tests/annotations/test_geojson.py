import gzip
import json
import zipfile

import pytest
import shapely
from shapely import MultiPolygon, Polygon, box

from macn.annotations import DUCT, Frame, Shape, read_annotations, write_geojson
from macn.errors import AnnotationError

RING = [[10, 10], [20, 10], [20, 20], [10, 20], [10, 10]]
SQUARE = {"type": "Polygon", "coordinates": [RING]}


def feature(geometry=SQUARE, **properties):
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.fixture
def read(tmp_path):
    def read(content, frame=None):
        (tmp_path / "labels.geojson").write_text(json.dumps(content), encoding="utf-8-sig")
        return read_annotations(tmp_path / "labels.geojson", frame)

    return read


@pytest.mark.parametrize(
    "content",
    [
        {"type": "FeatureCollection", "features": [feature(classification={"name": DUCT})]},
        [feature(classification={"name": "bile_duct ", "colorRGB": -1}, name="first")],
        feature(classification={"names": [DUCT]}),
        feature(classification={"names": [DUCT, "Damaged"]}),
        feature(classification=DUCT),
        feature(name=DUCT, classification=None),
        feature(None, objectType="root", childObjects=[feature(classification=DUCT)]),
        feature({"type": "GeometryCollection", "geometries": [SQUARE, {"type": "Point"}]}, name=DUCT),
        feature({"type": "Polygon", "coordinates": [[[x, y, 0] for x, y in RING[:-1]]]}, name=DUCT),
    ],
)
def test_dialects(read, content):
    [duct] = read(content).of(DUCT)
    assert duct.equals(box(10, 10, 20, 20))


def test_compressed_exports(tmp_path):
    text = json.dumps(feature(name=DUCT))
    (tmp_path / "a.geojson.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "a.geojson.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    assert [len(read_annotations(path).of(DUCT)) for path in tmp_path.iterdir()] == [1, 1]


def test_a_bare_geometry_gets_a_label_that_can_be_mapped(read):
    assert len(read(SQUARE).renamed({"Unclassified": DUCT}).of(DUCT)) == 1


@pytest.mark.parametrize("measurements", [{"a": 2, "b": "NaN"}, [{"name": "a", "value": 2}, {"name": "b"}]])
def test_old_and_new_measurements(read, measurements):
    assert read(feature(measurements=measurements)).shapes[0].measurements == {"a": 2}


def test_what_has_no_area_is_counted(read):
    flat = {"type": "Polygon", "coordinates": [[[0, 0], [5, 5], [9, 9], [0, 0]]]}
    annotations = read([{"type": "Point"}, {"type": "MultiPoint"}, {"type": "LineString"}, flat])
    assert not annotations.shapes
    assert annotations.skipped == {"point": 2, "line": 1, "outline without area": 1}


@pytest.mark.parametrize(
    ("rings", "area"),
    [
        ([RING, [[12, 12], [14, 12], [14, 14], [12, 14], [12, 12]]], 96),
        ([[[0, 0], [10, 10], [10, 0], [0, 10], [0, 0]]], 50),
        ([[[0, 0], [10, 0], [10, 10], [0, 10], [0, 2], [8, 2], [8, 8], [2, 8], [2, 0], [0, 0]]], 96),
    ],
    ids=["hole", "figure of eight", "circled twice"],
)
def test_areas(read, rings, area):
    [shape] = read({"type": "Polygon", "coordinates": rings}).shapes
    assert shape.geometry.is_valid
    assert shape.geometry.area == area


def test_qupath_counts_from_the_scanned_bounds(read, tmp_path):
    frame = Frame(5000, 5000, origin=(1000, 2000))
    shapes = read(feature(name=DUCT), frame).shapes
    assert shapes[0].geometry.bounds == (1010, 2010, 1020, 2020)

    write_geojson(tmp_path / "out.geojson", shapes, frame.origin)
    assert read_annotations(tmp_path / "out.geojson").shapes[0].geometry.bounds == (10, 10, 20, 20)


def test_what_is_written(tmp_path):
    parts = MultiPolygon([box(0, 0, 1 / 3, 1), box(5, 5, 6, 6)])
    shapes = [Shape(DUCT, parts, {"Area µm²": 2.5, "undefined": float("nan")}, "Duct 1")]
    for name in "ab":
        write_geojson(tmp_path / name, shapes)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()

    content = json.loads((tmp_path / "a").read_bytes())
    assert (content["type"], content["macn_format_version"]) == ("FeatureCollection", 1)
    [written] = content["features"]
    assert shapely.geometry.shape(written["geometry"]).area == pytest.approx(1.33)
    assert written["properties"] == {
        "objectType": "annotation",
        "classification": {"name": DUCT, "color": [0, 200, 80]},
        "name": "Duct 1",
        "measurements": {"Area µm²": 2.5},
    }


def test_rounding_leaves_outlines_valid(tmp_path):
    waist = Polygon([(0, 0), (5, 0.001), (10, 0), (10, 5), (5, 0.003), (0, 5)])
    write_geojson(tmp_path / "out.geojson", [Shape(DUCT, waist), Shape(DUCT, box(0, 0, 0.001, 0.001))])
    [written] = json.loads((tmp_path / "out.geojson").read_text())["features"]
    assert shapely.geometry.shape(written["geometry"]).is_valid


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"images": [], "categories": []}, "not GeoJSON.*'images', 'categories'"),
        ([1, 2], "not GeoJSON: found 1"),
        (feature({"type": "Circle"}), "unknown type 'Circle'"),
        ({"type": "FeatureCollection", "macn_format_version": 2, "features": []}, "Upgrade MACN"),
        ({"type": "Polygon", "coordinates": RING}, "not a list of .* vertices"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [1, float("nan")], [2, 0]]]}, "not a number"),
        ({"type": "Polygon"}, "damaged.*coordinates"),
    ],
)
def test_refusals(read, content, message):
    with pytest.raises(AnnotationError, match=f"labels.geojson: .*{message}"):
        read(content)
