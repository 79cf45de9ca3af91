import tracemalloc

import cv2
import numpy as np
import pytest
from PIL import Image
from shapely import Point, box

from macn.errors import SlideError
from macn.geometry import polygons_of
from macn.slides import find_tissue, open_slide
from tests.slides import files

MPP = 4.0
CORE = box(200, 100, 500, 400)


@pytest.fixture
def tissue_of(tmp_path):
    def find(rgb, mpp=MPP):
        tissue = find_tissue(open_slide(files.tiff(tmp_path / "a.tiff", rgb, mpp)))
        assert tissue.is_valid and tissue.geom_type in ("Polygon", "MultiPolygon")
        return tissue

    return find


def scene(glass=files.GLASS, stain=files.PINK):
    rgb = files.canvas(900, 600, glass)
    rgb[100:400, 200:500] = stain
    noise = np.random.default_rng(0).normal(0, 1.5, rgb.shape)
    return np.clip(rgb + noise, 0, 255).astype(np.uint8)


def is_core(tissue):
    return tissue.contains(CORE) and CORE.buffer(32 / MPP).contains(tissue)


@pytest.mark.parametrize(
    ("glass", "stain"),
    [
        ((255, 255, 255), files.PINK),
        ((236, 232, 218), files.PINK),
        ((205, 207, 210), (90, 110, 190)),
        (files.GLASS, (238, 224, 236)),
        (files.GLASS, (222, 230, 242)),
        ((255, 255, 255), (222, 230, 242)),
        (files.GLASS, (60, 20, 50)),
    ],
)
def test_tissue_is_found_on_any_glass(tissue_of, glass, stain):
    assert is_core(tissue_of(scene(glass, stain)))


def test_pale_tissue_is_kept_beside_dark_tissue(tissue_of):
    rgb = scene(stain=(238, 224, 236))
    rgb[100:400, 200:350] = 110, 40, 120
    assert is_core(tissue_of(rgb))


@pytest.mark.parametrize("fill", [0, 255])
def test_unscanned_areas_are_not_tissue_and_not_glass(tissue_of, fill):
    rgb = scene((226, 224, 214))
    rgb[:, 601:] = rgb[451:] = rgb[:, :101] = fill
    assert is_core(tissue_of(rgb))


def test_a_transparent_half_holds_no_tissue(tmp_path):
    rgba = files.canvas(512, 512, (*files.PINK, 255))
    rgba[:, 256:] = 0
    Image.fromarray(rgba).save(tmp_path / "a.png")
    assert find_tissue(open_slide(tmp_path / "a.png", 0.5)).bounds == pytest.approx((0, 0, 256, 512), abs=16)


def test_dust_is_dropped_and_a_small_fragment_is_kept_unless_it_floats_far_off(tissue_of):
    rgb = scene()
    for x, y, radius_um, colour in (600, 80, 60, (70, 70, 70)), (80, 500, 10, files.PINK), (520, 200, 10, (9, 9, 9)):
        files.disc(rgb, x, y, radius_um / MPP, colour)
    assert is_core(tissue_of(rgb))
    for x, y in (560, 300), (800, 500):
        files.disc(rgb, x, y, 35 / MPP, files.PINK)
    assert tissue_of(rgb).contains(Point(560, 300)) and not tissue_of(rgb).contains(Point(800, 500))


def test_fat_and_lumina_are_tissue_but_wide_gaps_are_not(tissue_of):
    fat = scene(stain=files.GLASS)
    for i in range(0, 301, 25):  # Cells of 100 µm with faint walls 4 µm thick.
        cv2.rectangle(fat, (200, 100), (200 + i, 400), (225, 190, 215))
        cv2.rectangle(fat, (200, 100), (500, 100 + i), (225, 190, 215))
    assert is_core(tissue_of(fat))
    assert is_core(tissue_of(files.disc(scene(), 350, 250, 150 / MPP, files.GLASS)))
    assert not tissue_of(files.disc(scene(), 350, 250, 300 / MPP, files.GLASS)).contains(Point(350, 250))


@pytest.mark.parametrize(("width", "height", "mpp"), [(775, 522, 0.62), (2001, 1503, 1), (40, 30, 0.25)])
@pytest.mark.parametrize("stain", [files.PINK, (236, 218, 232)])
def test_an_image_without_glass_is_all_tissue(tissue_of, width, height, mpp, stain):
    rgb = files.canvas(width, height, stain)
    rgb[:, : width // 2] = 110, 40, 120
    assert tissue_of(rgb, mpp).equals(box(0, 0, width, height))


@pytest.mark.parametrize("colour", [files.GLASS, (255, 255, 255), (0, 0, 0), (228, 224, 210)])
def test_a_blank_slide_has_no_tissue(tissue_of, colour):
    assert tissue_of(scene(colour, colour)).is_empty


def test_a_huge_canvas_of_one_level_needs_little_memory(tmp_path):
    path = files.two_corners(tmp_path / "a.tiff", 100_000, 80_000, 0.25, corner_px=2048)
    slide = open_slide(path, backend="tifffile")
    tracemalloc.start()
    tissue = find_tissue(slide)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert len(polygons_of(tissue)) == 2 and tissue.area < 3 * 2048**2
    assert tissue.contains(box(0, 0, 2048, 2048)) and tissue.contains(box(98_400, 78_400, 100_000, 80_000))
    with pytest.raises(SlideError, match=r"a\.tiff.*\(0, 0\)"):
        find_tissue(open_slide(files.zero_tile(path, 1), backend="tifffile"))
