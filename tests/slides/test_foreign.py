"""Whatever else is on the glass, the specimen is the same."""

import cv2
import numpy as np
import pytest
from shapely import Point

from macn.analysis.collagen import judge_stain
from macn.analysis.core_length import core_lengths_mm
from macn.slides import find_specimen
from tests.drawn import MPP, core, on_glass, stained
from tests.tiny import written

CORE = core((1, 2), (5, 2.4), (9, 2))
DENSITY = stained(CORE, (1300, 900), 0)


def marked(colour, draw, *arguments):
    cover = cv2.GaussianBlur(draw(np.zeros(DENSITY.shape[:2], np.uint8), *arguments), (0, 0), 1) / 255
    return on_glass(DENSITY - cover[..., None] * np.log(np.array(colour) / 255))


def assert_is_the_core(slide):
    specimen = find_specimen(slide)
    assert specimen.outline.area == pytest.approx(CORE.area, rel=0.05)
    assert sum(core_lengths_mm(specimen.outline, MPP)) == pytest.approx(8.04, rel=0.05)
    assert not judge_stain(slide, specimen).is_trichrome
    return specimen


@pytest.mark.parametrize("glass", [(250, 250, 250), (226, 234, 246), (236, 228, 200), (240, 226, 234), (190, 192, 190)])
def test_tinted_or_dim_glass(tmp_path, glass):
    assert assert_is_the_core(written(tmp_path / "a.tiff", on_glass(DENSITY, glass), MPP)).left_out.is_empty


@pytest.mark.parametrize(
    ("colour", "draw", "arguments", "on_the_mark"),
    [
        ((40, 130, 90), cv2.line, ((200, 600), (1100, 650), 255, 70), (650, 625)),
        ((40, 70, 190), cv2.line, ((500, 30), (560, 700), 255, 60), (550, 600)),
        ((30, 30, 35), cv2.circle, ((1000, 700), 50, 255, -1), (1000, 700)),
        ((200, 40, 50), cv2.line, ((100, 800), (900, 780), 255, 40), (500, 790)),
        ((150, 150, 150), cv2.line, ((1250, 0), (1260, 900), 255, 5), (1255, 450)),
        ((120, 120, 125), cv2.circle, ((400, 620), 150, 255, 4), (550, 620)),
    ],
    ids=["green pen", "blue pen across the core", "black dot", "red pen", "coverslip edge", "bubble"],
)
def test_marks_are_left_out_and_shown(tmp_path, colour, draw, arguments, on_the_mark):
    specimen = assert_is_the_core(written(tmp_path / "a.tiff", marked(colour, draw, *arguments), MPP))
    assert specimen.left_out.distance(Point(on_the_mark)) < 2


def test_a_floater_is_left_out(tmp_path):
    floater = Point(300, 750).buffer(150 / MPP)
    rgb = on_glass(DENSITY + stained(floater, (1300, 900), 1))
    assert assert_is_the_core(written(tmp_path / "a.tiff", rgb, MPP)).left_out.contains(floater.centroid)


@pytest.mark.parametrize("strength", [0.3, 0.15])
def test_faded_tissue_is_kept(tmp_path, strength):
    assert_is_the_core(written(tmp_path / "a.tiff", on_glass(DENSITY * strength), MPP))
