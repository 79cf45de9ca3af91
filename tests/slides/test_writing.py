import tracemalloc

import numpy as np
import openslide
import pytest
import shapely
import tifffile
from shapely import Point, box

from macn.errors import OutputError
from macn.slides import open_slide, write_mask, write_slide
from tests.slides import files

RING = Point(1024, 1024).buffer(700) - Point(1024, 1024).buffer(200)
POLYGONS = [(2, RING), (1, box(900.3, 100.3, 1200.3, 1000.3)), (2, box(1000.3, 500.3, 3000, 600.3))]


def test_a_mask_holds_its_polygons_in_order_at_every_level(tmp_path):
    write_mask(path := tmp_path / "mask.tiff", POLYGONS, 1201, 1001, step=2, mpp=0.5)
    with openslide.OpenSlide(path) as slide:
        assert slide.level_dimensions == ((1201, 1001), (301, 251))
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.5)
        assert np.array_equal(np.asarray(slide.read_region((0, 0), 0, (1201, 1001)))[..., 0], tifffile.imread(path))
    for page, step in (0, 2), (1, 8):
        mask = tifffile.imread(path, key=page)
        y, x = (np.indices(mask.shape) + 0.5) * step
        expected = np.zeros_like(mask)
        for value, polygon in POLYGONS:
            expected[shapely.contains_xy(polygon, x, y)] = value
        assert np.array_equal(mask, expected)


def test_a_mask_is_the_same_bytes_each_time(tmp_path):
    for name in "ab":
        write_mask(tmp_path / name, POLYGONS, 1201, 1001, 2, 0.5)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_an_empty_mask_can_be_written(tmp_path):
    write_mask(tmp_path / "mask.tiff", [], 30, 20, 1, 0.5)
    assert np.array_equal(tifffile.imread(tmp_path / "mask.tiff"), np.zeros((20, 30)))


def test_a_huge_mask_needs_little_memory(tmp_path):
    tracemalloc.start()
    write_mask(tmp_path / "mask.tiff", [(1, box(99_990, 79_990, 100_000, 80_000))], 100_000, 80_000, 1, 0.25)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30e6
    with openslide.OpenSlide(tmp_path / "mask.tiff") as slide:
        assert np.asarray(slide.read_region((99_980, 79_980), 0, (20, 20)))[..., 0].sum() == 100


def test_an_unwritable_place_is_an_output_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OutputError):
        write_mask(tmp_path / "file" / "mask.tiff", [], 30, 20, 1, 0.5)


def test_a_written_slide_reads_back_up_to_its_edges(tmp_path):
    rgb = files.texture(2203, 701, grain=64)
    write_slide(tmp_path / "a.tiff", rgb, 0.263)
    slide = open_slide(tmp_path / "a.tiff")
    assert (slide.width, slide.height, slide.mpp) == (2203, 701, pytest.approx(0.263))
    assert [level.downsample for level in slide.header.levels] == [1, 4, 16]
    error = np.abs(slide.read(0, 0, 2203, 701, slide.mpp).astype(int) - rgb)
    assert max(error.mean(), error[-1].mean(), error[:, -1].mean()) < 2.5
    assert np.abs(slide.read(0, 0, 550, 175, 4 * slide.mpp).astype(int) - files.shrunk(rgb, 4)).mean() < 4
