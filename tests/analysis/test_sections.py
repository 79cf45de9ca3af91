import csv

import pytest
import shapely
from typer.testing import CliRunner

import macn
from macn.analysis.core_length import core_lengths_mm
from macn.analysis.pieces import find_pieces
from macn.cli import app
from macn.errors import ConfigError
from macn.results import ResultFolder
from macn.slides import find_specimen, open_slide
from tests.drawn import MPP, core, moved, slide_of
from tests.tiny import labelled

SECTION = [core((1, 1), (4, 1.3), (7, 1)), core((7.6, 1.4), (9.5, 2.2)), core((2, 2.6), (4, 2.6))]
LONG = core((0.5, 1), (11.5, 1))


def sections_of(slide):
    return [piece.section for piece in find_pieces(slide, find_specimen(slide).outline)]


def copies(*places, pieces=SECTION):
    return [(moved(piece, *place), seed) for place in places for seed, piece in enumerate(pieces)]


@pytest.mark.parametrize(
    ("places", "size"),
    [
        ([(0, 0), (0.3, 4)], (1300, 1000)),
        ([(0, 0), (0, 3.2), (0.5, 6.4)], (1400, 1300)),
        ([(0, 0), (11, 0), (0, 4), (11, 4.3)], (2700, 1000)),
    ],
)
def test_two_to_four_sections_are_recognised(tmp_path, places, size):
    found = sections_of(slide_of(tmp_path / "a.tiff", copies(*places), size))
    assert found == [number for number in range(1, len(places) + 1) for _ in SECTION]


def test_a_section_may_have_lost_a_piece(tmp_path):
    assert sections_of(slide_of(tmp_path / "a.tiff", copies((0, 0), (0, 4))[:-1], (1300, 1000))) == [1, 1, 1, 2, 2]


def test_cores_of_one_shape_are_sections_only_if_they_hold_the_same(tmp_path):
    again = moved(LONG, 0, 2)
    assert sections_of(slide_of(tmp_path / "a.tiff", [(LONG, 0), (again, 0)], (1500, 500))) == [1, 2]
    assert sections_of(slide_of(tmp_path / "b.tiff", [(LONG, 0), (again, 1)], (1500, 500))) == [1, 1]


def test_cores_that_touch_are_each_measured():
    touching = shapely.union_all([core((0, 0), (10, 0)), core((5, 0), (7, 4))])
    assert core_lengths_mm(touching, MPP) == [pytest.approx(10, rel=0.03), pytest.approx(4, rel=0.12)]


@pytest.mark.parametrize(("name", "sections"), [("lipopeliosis", 2), ("steatosis", 1), ("granuloma", 1), ("cmv", 1)])
def test_real_sections(real_data, name, sections):
    assert max(sections_of(open_slide(real_data / "liver" / f"{name}.tiff", 0.5))) == sections


@pytest.fixture
def two_sections(tmp_path):
    """Each is 11 mm long. One has 6 tracts and the other 7, so that only their sum would be adequate."""
    slide = slide_of(tmp_path / "a.tiff", copies((0, 0), (0, 2), pieces=[LONG]), (1500, 500))
    middles = [shapely.Point(200 + 150 * index, y) for y, count in ((125, 6), (375, 7)) for index in range(count)]
    row = labelled(slide, tract=shapely.buffer(middles, 15), duct=shapely.buffer(middles, 2))
    return lambda: ResultFolder(macn.report_labels(slide.path, tmp_path / "out", row["label"])[0])


def headline(folder):
    measured = folder.summary["measurements"]
    return [measured[key] for key in ("section", "sections", "complete_tracts", "ducts", "adequate")]


def test_the_headline_is_the_section_with_most_complete_tracts(two_sections):
    folder = two_sections()
    assert headline(folder) == [2, 2, 7, 7, False]
    with (folder.path / "sections.csv").open() as table:
        rows = [(row["pieces"], row["tracts"], round(float(row["length_mm"]))) for row in csv.DictReader(table)]
    assert rows == [("A", "6", 11), ("B", "7", 11)]
    assert "SECTION 2 OF 2" in (folder.path / "report.html").read_text()


def test_the_user_chooses_a_section_or_regroups_the_pieces(two_sections):
    folder = two_sections()

    def sections(*options):
        return CliRunner().invoke(app, ["sections", str(folder.path), *options], catch_exceptions=False).stdout

    assert "counted" in sections("--use", "1")
    assert headline(folder) == headline(two_sections()) == [1, 2, 6, 6, False]
    sections("--group", "a, b")
    assert headline(folder) == [1, 1, 13, 13, True] and not (folder.path / "sections.csv").exists()
    for wrong in (["--group", "A"], ["--group", "A,B", "--group", "B"], ["--use", "3"]):
        with pytest.raises(ConfigError):
            sections(*wrong)
    sections("--reset")
    assert headline(folder) == [2, 2, 7, 7, False]
