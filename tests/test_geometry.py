import json

import numpy as np
import pytest
import shapely
from hypothesis import example, given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from shapely import GeometryCollection, LineString, Point, box

from macn.annotations import DUCT, Frame, Shape, read_annotations, write_asap, write_geojson
from macn.geometry import grid, merge, outline, polygons_of, rasterize

PIXELS = grid(0, 0, 1)

masks = arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=14), elements=st.booleans(), fill=st.nothing())
steps = st.sampled_from([1, 2, 0.5 / 0.263, 0.25 / 0.4991])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


def ducts_of(mask, to_slide):
    return [Shape(DUCT, polygon) for _, polygon in outline(mask, to_slide)]


def test_a_pixel_is_set_when_its_centre_is_inside():
    mask = rasterize([box(2.4, 0.6, 4.4, 2)], PIXELS, 6, 3)
    assert np.argwhere(mask).tolist() == [[1, 2], [1, 3]]


def test_an_outline_follows_the_borders_of_its_pixels():
    labels = np.zeros((3, 8), np.uint16)
    labels[1, 5] = 300
    [(value, polygon)] = outline(labels, grid(100, 200, 2))
    assert value == 300
    assert polygon.equals(box(110, 202, 112, 204))


def test_merging_joins_edges_but_not_corners():
    merged = merge([box(0, 0, 1, 1), box(1, 0, 2, 1), box(2, 1, 3, 2)])
    assert sorted(polygon.area for polygon in merged) == [1, 2]


def test_points_and_lines_are_not_polygons():
    mixed = GeometryCollection([Point(0, 0), LineString([(0, 0), (1, 1)]), box(0, 0, 1, 1)])
    assert polygons_of(mixed) == [box(0, 0, 1, 1)]


@given(mask=masks, step=steps)
@example(mask=np.ones((1, 1), bool), step=1)
@example(mask=np.ones((1, 9), bool), step=1)
@example(mask=np.eye(4, dtype=bool), step=0.5 / 0.263)
@example(mask=np.array([[0, 1, 1], [1, 0, 1], [1, 1, 1]], bool), step=0.5 / 0.263)
def test_a_mask_comes_back_from_geojson(folder, mask, step):
    to_slide, origin = grid(1000.5, 70_000, step), (1000, 2000)
    ducts = ducts_of(mask, to_slide)
    write_geojson(folder / "ducts.geojson", ducts, origin)

    for feature in json.loads((folder / "ducts.geojson").read_text())["features"]:
        assert shapely.geometry.shape(feature["geometry"]).is_valid
        assert all(len(ring) >= 4 and ring[0] == ring[-1] for ring in feature["geometry"]["coordinates"])
    read = read_annotations(folder / "ducts.geojson", Frame(10**5, 10**5, origin=origin)).of(DUCT)
    assert len(read) == len(ducts)
    assert np.array_equal(rasterize(read, to_slide, *mask.shape[::-1]), mask)


@given(seed=st.integers(0, 10**6), step=steps)
def test_a_mask_full_of_holes_comes_back_from_asap(folder, seed, step):
    mask, to_slide = np.random.default_rng(seed).random((16, 20)) < 0.75, grid(10, 20, step)
    ducts = ducts_of(mask, to_slide)
    write_asap(folder / "ducts.xml", ducts)

    read = read_annotations(folder / "ducts.xml").of(DUCT)
    assert len(read) == len(ducts)
    assert np.array_equal(rasterize(read, to_slide, 20, 16), mask)
