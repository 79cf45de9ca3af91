import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
import tifffile

from macn.annotations import DUCT, TRACT, VEIN
from macn.geometry import grid, rasterize
from macn.phantom import BiopsyPlan, draw_biopsy, write_biopsy

TINY = BiopsyPlan(length_mm=0.7, width_mm=0.35, tracts=2, central_veins=0, mpp=1)
BRIDGED = BiopsyPlan(length_mm=1.4, width_mm=0.4, tracts=2, central_veins=1, bridges=2, fat=0, artefacts=False)


@pytest.fixture(scope="module", params=["blue", "green"])
def collagen(request):
    return request.param


@pytest.fixture(scope="module")
def biopsy(collagen):
    return draw_biopsy(1, replace(BRIDGED, collagen=collagen))


def outlines(biopsy, label):
    return [shape.geometry for shape in biopsy.shapes if shape.label == label]


def mask(biopsy, *shapes):
    return rasterize(shapes, grid(0, 0, 1), *biopsy.image.shape[1::-1])


def looks_like_collagen(image):
    return image[..., 1:].max(axis=2) > image[..., 0].astype(int) + 12


def looks_like_glass(image):
    return image.min(axis=2) > 225


def test_a_seed_repeats_and_seeds_differ_in_anatomy_and_stain():
    first, again, other = (draw_biopsy(seed, TINY) for seed in (3, 3, 4))
    assert first.image.dtype == np.uint8
    assert np.array_equal(first.image, again.image)
    assert outlines(first, DUCT) == outlines(again, DUCT) != outlines(other, DUCT)
    colours = [np.median(each.image[mask(each, each.tissue)], axis=0) for each in (first, other)]
    assert np.abs(colours[0] - colours[1]).max() > 5


def test_the_tissue_outline_parts_stain_from_glass(biopsy):
    glass = looks_like_glass(biopsy.image)
    assert glass[~mask(biopsy, biopsy.tissue.buffer(3))].all()
    assert glass[mask(biopsy, biopsy.tissue - biopsy.tissue.buffer(-3))].mean() < 0.02
    assert biopsy.image.max() < 255


def test_the_collagen_fraction_can_be_measured_from_colour(biopsy):
    measured = looks_like_collagen(biopsy.image).sum() / biopsy.tissue.area
    assert measured == pytest.approx(biopsy.collagen_fraction, rel=0.2)


def test_duct_labels_follow_the_edge_of_the_epithelium(biopsy):
    ducts = shapely.union_all(outlines(biopsy, DUCT))
    collagen = looks_like_collagen(biopsy.image)
    assert collagen[mask(biopsy, ducts.buffer(-1) - ducts.buffer(-3))].mean() < 0.03
    assert collagen[mask(biopsy, ducts.buffer(3) - ducts.buffer(1))].mean() > 0.6


def test_collagen_has_the_planned_hue(biopsy, collagen):
    _, green, blue = biopsy.image[looks_like_collagen(biopsy.image)].mean(axis=0)
    assert ("blue" if blue > green + 20 else "green") == collagen


def test_bridges_name_the_shapes_that_they_join(biopsy):
    assert [(a.label, b.label) for a, b in biopsy.bridges] == [(TRACT, VEIN), (VEIN, TRACT)]


@pytest.mark.parametrize("mpp", [0.4, 4])
def test_anatomy_is_the_same_at_any_scale(mpp):
    usual, scaled = draw_biopsy(5, TINY), draw_biopsy(5, replace(TINY, mpp=mpp))
    assert scaled.image.shape[1] * mpp == pytest.approx(usual.image.shape[1], abs=4)
    assert [shape.geometry.area * mpp**2 for shape in scaled.shapes] == pytest.approx(
        [shape.geometry.area for shape in usual.shapes]
    )


def test_fat_leaves_holes_in_the_tissue():
    lean, fatty = (draw_biopsy(2, replace(TINY, tracts=0, fat=fat)) for fat in (0, 0.5))
    tissue = mask(lean, lean.tissue)
    assert looks_like_glass(lean.image)[tissue].mean() < 0.02
    assert looks_like_glass(fatty.image)[tissue].mean() > 0.15


def test_artefacts_are_dust_folds_and_blur():
    plan = BiopsyPlan(length_mm=2.4, mpp=1.5, tracts=1, central_veins=0)
    marred, clean = draw_biopsy(0, plan), draw_biopsy(0, replace(plan, artefacts=False))
    change = marred.image[..., 0].astype(int) - clean.image[..., 0]
    tissue = mask(clean, clean.tissue)
    assert (change[~mask(clean, clean.tissue.buffer(10))] < -20).any()
    assert (change[tissue] < -40).sum() > 300
    # Only blur can make a dark pixel paler.
    assert (change[tissue] > 20).sum() > 300
    assert (change[tissue] == 0).mean() > 0.7


def test_written_files_hold_the_drawn_biopsy(tmp_path):
    drawn = draw_biopsy(6, TINY)
    slide, annotations = write_biopsy(tmp_path / "new", "case.1", 6, TINY)
    assert (slide.name, annotations.name) == ("case.1.tiff", "case.1.geojson")
    assert np.abs(tifffile.imread(slide).astype(int) - drawn.image).mean() < 5
    written = [shapely.geometry.shape(each["geometry"]) for each in json.loads(annotations.read_text())["features"]]
    assert shapely.hausdorff_distance(written, [shape.geometry for shape in drawn.shapes]).max() < 0.1
