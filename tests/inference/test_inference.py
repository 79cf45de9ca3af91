from dataclasses import replace

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st
from shapely import Point, box

from macn.geometry import grid, rasterize, squares
from macn.inference import find_objects
from macn.inference.runtimes import choose_runtime
from macn.inference.tiling import Tiler, batches
from macn.networks import load_model
from macn.slides import read_pair
from tests.tiny import DarkIsDuct, dark_model, disc, on_torch, painted

SIZE = (777, 1001)
EVERYWHERE = box(0, 0, 1001, 777)


def plan_tiles(area, *sizes):
    tiler = Tiler(*sizes)
    return tiler.plan(area, squares(area, tiler.cell_px))


def segment(slide, model, area=EVERYWHERE, **options):
    return find_objects(on_torch(model)(slide, area, **options), model)


@given(
    st.lists(st.tuples(st.floats(0, 2000), st.floats(0, 2000), st.floats(0.2, 300)), max_size=4),
    st.sampled_from([64, 128, 512]),
    st.integers(0, 24),
)
def test_tiles_cover_the_area_once_and_leave_their_halo(discs, tile_px, halo_px):
    area = shapely.union_all([Point(x, y).buffer(radius) for x, y, radius in discs])
    tiles = plan_tiles(area, tile_px, halo_px, 64, 32)
    cores = shapely.union_all([tile.core for tile in tiles])
    assert cores.area == sum(tile.core.area for tile in tiles)
    assert area.is_empty or area.difference(cores).area < 1e-2
    for tile in tiles:
        assert tile.core.intersects(area) and tile.seen_width % 32 == tile.seen_height % 32 == 0
        assert tile.width + 2 * halo_px <= tile.seen_width <= tile_px
        assert tile.height + 2 * halo_px <= tile.seen_height <= tile_px
    grouped = [tile for batch in batches(tiles, 256**2) for tile in batch]
    assert len(grouped) == len(tiles) and set(grouped) == set(tiles)


def test_work_follows_the_tissue_not_the_canvas():
    corners = box(0, 0, 900, 900) | box(99_100, 79_100, 100_000, 80_000)
    assert len(plan_tiles(corners, 512, 32, 128, 128)) <= 18


@pytest.mark.parametrize(("tile_px", "halo_px"), [(64, 0), (128, 16), (224, 16), (1024, 32)])
def test_the_result_does_not_depend_on_the_tile_grid(tmp_path, tile_px, halo_px):
    dark = disc(SIZE, 192, 192, 40) | disc(SIZE, 1000, 776, 20) | disc(SIZE, 900, 30, 10)
    ducts = segment(painted(tmp_path / "a.tiff", dark), dark_model(tile_px=tile_px, halo_px=halo_px))
    assert len(ducts) == 3 and all(duct.geometry.is_valid and duct.measurements["confidence"] == 1 for duct in ducts)
    assert np.array_equal(rasterize([duct.geometry for duct in ducts], grid(0, 0, 1), 1001, 777), dark)


@pytest.mark.parametrize("slide_mpp", [0.25, 0.7, 2.0])
def test_a_100_um_disc_keeps_its_place_and_area_at_any_scale(tmp_path, slide_mpp):
    slide = painted(tmp_path / "a.tiff", disc(SIZE, 700, 300, 50 / slide_mpp), slide_mpp)
    (duct,) = segment(slide, dark_model(mpp=0.8))
    assert duct.geometry.area * slide_mpp**2 == pytest.approx(np.pi * 50**2, rel=0.02)
    assert duct.geometry.centroid.distance(Point(700, 300)) * slide_mpp < 0.2


@pytest.mark.parametrize("passes", [2, 4])
def test_turned_and_shifted_passes_land_on_the_same_pixels(tmp_path, passes):
    dark = disc(SIZE, 192, 150, 40) | disc(SIZE, 1000, 776, 20) | disc(SIZE, 900, 30, 10)
    ducts = segment(painted(tmp_path / "a.tiff", dark), dark_model(passes=passes))
    assert np.array_equal(rasterize([duct.geometry for duct in ducts], grid(0, 0, 1), 1001, 777), dark)


def test_passes_are_averaged(tmp_path):
    class FindsUpperHalves(DarkIsDuct):
        def segment(self, detail, context):
            upper = torch.arange(detail.shape[2]).view(-1, 1) < detail.shape[2] // 2
            return torch.where(upper, super().segment(detail, context), torch.tensor([0, -9.0]).view(2, 1, 1))

    slide = painted(tmp_path / "a.tiff", np.ones((300, 300), bool))
    prediction = on_torch(replace(dark_model(passes=2), network=FindsUpperHalves()))(slide, box(0, 0, 300, 300))
    assert {value for *_, tile in prediction.map("Bile duct").tiles() for value in np.unique(tile)} == {0, 127, 255}


def test_a_lumen_is_filled_and_a_speck_dropped(tmp_path):
    dark = disc(SIZE, 96, 96, 30) & ~disc(SIZE, 96, 96, 20) | disc(SIZE, 96, 96, 5) | disc(SIZE, 500, 500, 2)
    (duct,) = segment(painted(tmp_path / "a.tiff", dark), dark_model())
    assert duct.geometry.area == disc(SIZE, 96, 96, 30).sum()


def test_a_patch_sized_tile_is_a_training_pair(tmp_path):
    slide = painted(tmp_path / "a.tiff", np.random.default_rng(0).random(SIZE) < 0.5)
    inferer = on_torch(dark_model(tile_px=64, halo_px=8))
    (tile,) = plan_tiles(box(96, 144, 144, 192), 64, 8, 64, 32)
    views = np.concatenate([view[0] for view in inferer._detail._read(slide, [tile])], axis=2)
    assert np.array_equal(views, read_pair(slide, 88, 136, 64, 64, 1.0))


def test_a_journal_spares_finished_tiles(tmp_path):
    slide, model = painted(tmp_path / "a.tiff", disc(SIZE, 192, 192, 40)), dark_model()
    first = segment(slide, model, journal=tmp_path / "tiles")
    calls = model.network.calls
    assert segment(slide, model, journal=tmp_path / "tiles") == first
    assert model.network.calls == calls > 1


def test_onnx_runtime_agrees_with_torch_on_tiles_of_any_size(trained, caplog):
    model, rng = load_model(trained), np.random.default_rng(0)
    compiled, plain = (choose_runtime(model, "cpu", False, name) for name in ("onnx", "torch"))
    assert type(compiled) is not type(plain) and not caplog.records
    for count, height, width in ((1, 64, 64), (3, 128, 96)):
        views = [
            rng.integers(0, 255, (count, h, w, 3), np.uint8)
            for h, w in ((height, width), (height // 2 + 32, width // 2 + 32))
        ]
        np.testing.assert_allclose(compiled(*views), plain(*views), atol=1e-4)


def test_tiles_follow_a_slanting_core():
    core = shapely.LineString([(0, 0), (960, 960)]).buffer(40) & box(0, 0, 960, 960)
    tiles = plan_tiles(core, 1024, 32, 128, 64)
    assert sum(tile.seen_width * tile.seen_height for tile in tiles) < 0.7 * 1024**2
