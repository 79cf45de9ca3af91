import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from macn.slides import open_slide, read_pair, split_pair
from tests.slides import files

RGB = files.texture(1503, 1001, grain=24)


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Sizes that no level divides, so that readers see downsamples such as 4.006."""
    return files.tiff(tmp_path_factory.mktemp("odd") / "a.tiff", RGB, 0.25, (1, 4, 16))


@pytest.mark.parametrize("mpp", [0.25, 0.5, 0.7, 1.0, 3.0])
def test_a_disc_has_one_size_in_any_pyramid(tmp_path, mpp):
    for native, factors in (0.25, (1, 4, 16)), (0.5, (1, 4)):
        side = round(256 / native)
        rgb = files.disc(files.canvas(side, side), side / 2, side / 2, 50 / native)
        slide = open_slide(files.tiff(tmp_path / f"{native}.tiff", rgb, native, factors))
        centre, area = files.dark_mark(slide.read(0, 0, int(240 / mpp), int(240 / mpp), mpp))
        assert area * mpp**2 == pytest.approx(math.pi * 50**2, rel=0.02)
        assert centre == pytest.approx((128 / mpp,) * 2, abs=0.15)


@pytest.mark.parametrize("backend", files.BACKENDS)
def test_a_mark_is_at_the_centre_of_both_patches_at_every_scale(tmp_path, backend):
    rgb = files.disc(files.canvas(3301, 1203), 3000, 1000, 90)
    slide = open_slide(files.svs(tmp_path / "a.svs", rgb, factors=(1, 4, 16, 32)), backend=backend)
    for step in 1, 2, 4, 7.3, 16, 32:
        pair = read_pair(slide, 3000 - 128 * step, 1000 - 100 * step, 256, 200, 0.25 * step)
        assert files.dark_mark(pair[..., :3])[0] == pytest.approx((128, 100), abs=0.2)
        assert files.dark_mark(pair[..., 3:])[0] == pytest.approx((128, 100), abs=0.2)


def test_x_runs_along_the_width(tmp_path):
    slide = open_slide(files.tiff(tmp_path / "a.tiff", files.disc(files.canvas(3000, 1000), 2500, 200, 10)))
    patch = slide.read(2450, 180, 120, 60, 0.5)
    assert (slide.width, slide.height, patch.shape, patch.dtype) == (3000, 1000, (60, 120, 3), np.uint8)
    assert files.dark_mark(patch)[0] == pytest.approx((50, 20), abs=0.1)


@given(st.floats(0, 1), st.floats(0, 1), st.floats(0.2, 1.5))
def test_a_pair_agrees_with_pillow_resizing_the_whole_image(odd, across, down, mpp):
    step = mpp / 0.25
    x, y = 32 * step + across * (1502 - 128 * step), 24 * step + down * (1000 - 96 * step)
    pair = read_pair(open_slide(odd), x, y, 64, 48, mpp).astype(float)
    for patch, field in (pair[..., :3], 1), (pair[..., 3:], 2):

        def error(right, below, patch=patch, field=field):
            pixel = step * field
            left, top = x + 32 * step + (right - 31) * pixel, y + 24 * step + (below - 23) * pixel
            box = left, top, left + 62 * pixel, top + 46 * pixel
            return np.abs(Image.fromarray(RGB).resize((62, 46), Image.LANCZOS, box) - patch[1:-1, 1:-1]).mean()

        assert error(0, 0) < 7
        if step > 2:  # Below that, half a pixel of this smooth image is lost in the JPEG noise.
            assert error(0, 0) < min(error(0.5, 0), error(-0.5, 0), error(0, 0.5), error(0, -0.5))


@given(st.floats(-200, 1500), st.floats(-200, 1000), st.floats(0.1, 6), st.integers(0, 60), st.integers(0, 40))
@example(x=8, y=12, mpp=0.5, left=7, top=3)
@example(x=1 / 64, y=0.5, mpp=0.25, left=7, top=3)
def test_a_point_has_the_same_pixels_in_any_window(odd, x, y, mpp, left, top):
    slide, step = open_slide(odd), mpp / 0.25
    part = slide.read(x + left * step, y + top * step, 37, 23, mpp)
    assert np.array_equal(part, slide.read(x, y, 100, 64, mpp)[top : top + 23, left : left + 37])


def test_a_large_window_read_in_parts_has_no_seams(odd):
    slide = open_slide(odd)
    whole = slide.read(-3500.3, 100, 2400, 16, 0.48)  # The seam lies at column 2133.
    assert np.array_equal(whole[:, 2100:2200], slide.read(-3500.3 + 2100 * 1.92, 100, 100, 16, 0.48))


def test_a_stored_level_is_returned_untouched(tmp_path):
    slide = open_slide(files.tiff(tmp_path / "a.tiff", RGB, 0.25, (1, 4), compression="zlib"))
    assert np.array_equal(slide.read(301, 77, 500, 300, 0.25), RGB[77:377, 301:801])
    assert np.array_equal(slide.read(1200, 800, 70, 40, 1.0), files.shrunk(RGB, 4)[200:240, 300:370])


@pytest.mark.parametrize("step", [1.9, 2, 2.6, 3, 11.5])
def test_detail_too_fine_to_keep_averages_out(tmp_path, step):
    stripes = files.canvas(512, 512, (0, 0, 0))
    stripes[:, ::2] = 200
    slide = open_slide(files.tiff(tmp_path / "a.tiff", stripes, compression="zlib"))
    assert np.abs(slide.read(20.3, 20, 40, 40, 0.5 * step).astype(int) - 100).max() <= 35


@pytest.mark.parametrize("backend", files.BACKENDS)
@pytest.mark.parametrize("mpp", [0.25, 0.6, 1.0])
def test_outside_the_slide_is_white(odd, backend, mpp):
    slide, step = open_slide(odd, backend=backend), mpp / 0.25
    first = slide.read(-20 * step, -20 * step, 40, 40, mpp)
    last = slide.read(1503 - 20 * step, 1001 - 20 * step, 40, 40, mpp)[::-1, ::-1]
    for corner in first, last:
        assert (corner[:19] == 255).all() and (corner[:, :19] == 255).all() and corner[22:, 22:].mean() < 230
    assert (slide.read(9000, -9000, 8, 8, mpp) == 255).all()


def test_a_pair_is_the_centre_and_the_halved_whole():
    wide = files.texture(48, 32, grain=2)
    pair = split_pair(wide)
    assert np.array_equal(pair[..., :3], wide[8:24, 12:36])
    assert np.abs(pair[..., 3:] - wide.reshape(16, 2, 24, 2, 3).mean((1, 3))).max() <= 0.5
    assert np.array_equal(split_pair(wide[::-1, ::-1]), pair[::-1, ::-1])
    assert np.array_equal(split_pair(np.rot90(wide)), np.rot90(pair))
    with pytest.raises(ValueError, match="even"):
        split_pair(wide[:30])
