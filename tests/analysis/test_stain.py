import cv2
import numpy as np
import pytest
from shapely import box

import macn
from macn.analysis.assessment import assess
from macn.analysis.collagen import judge_stain
from macn.analysis.fibrosis import with_fibrosis
from macn.analysis.findings import gather_findings
from macn.analysis.nuclei import scale_notice
from macn.annotations import TRACT, Shape
from macn.results import ResultFolder
from macn.slides import find_specimen, open_slide
from tests.tiny import PINK, labelled, written

BLUE, RED, PURPLE = (100, 140, 200), (160, 50, 90), (112, 48, 110)


def grainy(rgb):
    return (rgb + np.random.default_rng(0).integers(-8, 9, (*rgb.shape[:2], 1))).clip(0, 255).astype(np.uint8)


def banded(path, fibre, cell, share):
    return written(path, grainy(np.where(np.arange(400)[:, None, None] < 400 * share, fibre, [cell] * 400)), 2)


def with_nuclei(colour, background, diameter_px, side=768):
    rgb = np.full((side, side, 3), background, np.uint8)
    for x, y in np.random.default_rng(0).integers(0, side, (side**2 // (10 * diameter_px**2), 2)).tolist():
        cv2.circle(rgb, (x, y), diameter_px // 2, colour, -1, cv2.LINE_AA)
    return grainy(rgb)


def measured(slide, shapes=()):
    return assess(with_fibrosis(gather_findings(slide, shapes, True), slide)).measurements


@pytest.mark.parametrize(
    ("fibre", "cell", "share"),
    [
        (BLUE, RED, 0.8),
        (BLUE, RED, 0.02),
        ((30, 60, 150), (235, 150, 170), 0.1),
        ((90, 160, 140), (170, 110, 90), 0.3),
        ((110, 140, 105), (160, 120, 100), 0.5),
    ],
    ids=["cirrhotic", "nearly normal", "dark fibres in pale cells", "green on brown", "olive on brown"],
)
def test_a_trichrome_gets_its_share_of_collagen(tmp_path, fibre, cell, share):
    assert measured(banded(tmp_path / "a.tiff", fibre, cell, share)).collagen_percent == pytest.approx(
        100 * share, abs=1
    )


@pytest.mark.parametrize(
    ("nuclei", "background"),
    [((60, 60, 150), PINK), ((70, 80, 160), (215, 170, 205)), ((150, 100, 60), (190, 195, 225))],
)
def test_blue_nuclei_and_immunostains_are_no_trichrome(tmp_path, nuclei, background):
    found = measured(written(tmp_path / "a.tiff", with_nuclei(nuclei, background, 7)))
    assert found.collagen_percent is None and "not taken for a trichrome" in found.no_collagen_reason


def test_a_pale_septum_is_a_bridge(tmp_path):
    rgb = np.full((300, 500, 3), PURPLE)
    rgb[146:154] = 120, 88, 150
    rgb[110:190, 30:110] = rgb[110:190, 390:470] = 95, 80, 150
    tracts = [Shape(TRACT, box(x, 110, x + 80, 190)) for x in (30, 390)]
    assert measured(written(tmp_path / "a.tiff", grainy(rgb), 2), tracts).portal_portal_bridges == 1


def test_a_manifest_gives_the_stain(tmp_path):
    slides = [banded(tmp_path / "a.tiff", BLUE, RED, 0.5), banded(tmp_path / "b.tiff", BLUE, RED, 1)]
    for slide in slides:
        labelled(slide, duct=[box(10, 10, 30, 30)])
    (tmp_path / "m.csv").write_text("slide;label;Stain\na.tiff;a.geojson;H&E\nb.tiff;b.geojson;Masson's Trichrome\n")
    folders = map(ResultFolder, macn.report_labels(tmp_path / "m.csv", tmp_path / "out"))
    assert [folder.summary["measurements"]["collagen_percent"] for folder in folders] == [None, 100]


@pytest.mark.parametrize(("mpp", "notice"), [(0.5, None), (0.25, "too small"), (1.0, "too large")])
def test_a_scale_that_is_wrong_by_half_is_noticed(tmp_path, mpp, notice):
    slide = written(tmp_path / "a.tiff", with_nuclei((70, 50, 130), PINK, 9, 1024), mpp)
    found = scale_notice(slide, find_specimen(slide).outline)
    assert found is None if notice is None else notice in found


def test_real_stains_are_told_apart(real_data):
    scales = {"human-low-power": 2.0, "human-portal-1": 0.45, "human-portal-2": 0.25, "rodent-1": 0.5, "rodent-2": 0.5}
    trichromes = [open_slide(real_data / "trichrome" / f"{name}.png", mpp) for name, mpp in scales.items()]
    others = [open_slide(path, 0.5) for path in [*real_data.glob("liver/*.tiff"), *real_data.glob("formats/*/*.svs")]]
    told = [slide for slide in (*trichromes, *others) if judge_stain(slide, find_specimen(slide)).is_trichrome]
    assert len(others) == 9 and told == trichromes


@pytest.mark.parametrize("mpp", [1.5, 2.0])
def test_a_real_pale_septum_is_a_bridge(real_data, mpp):
    slide = open_slide(real_data / "trichrome" / "human-low-power.png", mpp)
    tracts = [Shape(TRACT, box(0, 90, 50, 190)), Shape(TRACT, box(235, 210, 285, 240))]
    assert measured(slide, tracts).portal_portal_bridges == 1
