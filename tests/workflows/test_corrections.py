"""What a person has said outlasts any model, and is what the next model is taught."""

import json

import numpy as np
import pytest
from shapely import Point, box
from typer.testing import CliRunner

from macn.annotations import DUCT, DUCTULE, OUTSIDE, TRACT, Shape, read_annotations, write_geojson
from macn.classes import class_rules
from macn.cli import app
from macn.data import UNLABELLED, PointSampler, load_cases
from macn.errors import AnnotationError, ConfigError, SignedOffError, SlideError
from macn.geometry import grid
from macn.results import ResultFolder
from macn.workflows.review import Review
from tests.tiny import PINK, colour_model, disc, written
from tests.workflows.test_segmentation import run

SIZE = (400, 1300)
STROMA, SURE, FAINT, HALO, PALE = (200, 170, 220), (40, 20, 90), (90, 60, 140), (170, 140, 200), (215, 160, 205)


@pytest.fixture
def segment(tmp_path):
    """Tracts at x = 200, 500 and 800: with a duct, with the two halves of one, and with none.

    A keen model also takes a halo round the first duct for duct, finds a duct in the third tract, and a fourth tract.
    """
    rgb = np.full((*SIZE, 3), PINK, np.uint8)
    for x, colour in ((200, STROMA), (500, STROMA), (800, STROMA), (1100, PALE)):
        rgb[120:280, x - 80 : x + 80] = colour
    rgb[disc(SIZE, 200, 200, 28)] = HALO
    rgb[disc(SIZE, 200, 200, 12)] = rgb[180:220, 485:495] = rgb[180:220, 505:515] = SURE
    rgb[disc(SIZE, 800, 200, 12)] = FAINT
    slide = written(tmp_path / "a.tiff", rgb)

    def segmented(keen=False):
        ducts = dict.fromkeys([SURE, FAINT, HALO] if keen else [SURE], 0.9)
        tracts = dict.fromkeys([STROMA, SURE, FAINT, HALO, *([PALE] if keen else [])], 0.9)
        model = colour_model({DUCT: ducts, TRACT: tracts}, rules=class_rules([DUCT, TRACT]), sha256=str(int(keen)) * 64)
        return Review(ResultFolder(*run(slide.path, tmp_path / "out", model)))

    return segmented


def at(review, x, label=DUCT):
    (name,) = [
        n for n, i in review.assessment.items.items() if i.label == label and i.shape.geometry.contains(Point(x, 200))
    ]
    return name


def counts(review):
    measured = review.assessment.measurements
    return measured.ducts, measured.tracts, measured.tracts_without_duct, measured.review


def taught(review, name, *places):
    review.publish()
    (case,) = load_cases(review.folder.path.parent / "reviewed.csv", [DUCT, TRACT], ["train"], required_classes=())
    return [case.labels(grid(0, 0, 1), 1300)[name][200, x] for x in places]


def test_another_model_does_not_overrule_the_reviewer(segment):
    review = segment()
    review.correct(lambda editor: editor.delete([at(review, 200)]))
    review.correct(lambda editor: editor.confirm(at(review, 800, TRACT)))
    assert counts(review) == (2, 3, 2, "partly reviewed")
    assert counts(segment(keen=True)) == (2, 4, 3, "partly reviewed")


def test_a_finished_review_stays_finished(segment):
    review = segment()
    for x in (200, 500, 800):
        review.correct(lambda editor, x=x: editor.confirm(at(review, x, TRACT)))
    assert counts(review) == counts(segment(keen=True)) == (3, 3, 1, "reviewed")
    assert taught(segment(keen=True), TRACT, 200, 1100) == [1, UNLABELLED]


def test_a_signed_case_takes_no_change_until_it_is_reopened(segment):
    review = segment()
    with pytest.raises(ConfigError, match="T1, T2, T3"):
        review.correct(lambda editor: editor.sign_off())
    for x in (200, 500, 800):
        review.correct(lambda editor, x=x: editor.confirm(at(review, x, TRACT)))
    review.correct(lambda editor: editor.sign_off(), "A. Reader")
    assert segment(keen=True).provenance["model"]["sha256"] == "0" * 64
    assert review.folder.summary["sign_off"]["who"] == "A. Reader"
    assert taught(review, TRACT, 200, 350, 1100) == [1, 0, 0]
    for change in (lambda: review.correct(lambda editor: editor.delete(["T1"])), lambda: review.use_section(1)):
        with pytest.raises(SignedOffError):
            change()
    review.reopen("B. Reader")
    review.correct(lambda editor: editor.delete(["T1"]))
    assert review.reading.history[3].withdrawn.startswith("B. Reader")


def test_two_halves_become_one_duct_and_their_middle_is_never_background(segment):
    review = segment()
    review.correct(lambda editor: editor.confirm(at(review, 500, TRACT)))
    assert taught(review, DUCT, 490, 500, 510, 550) == [1, UNLABELLED, 1, 0]
    review.correct(lambda editor: editor.merge([at(review, 490), at(review, 510)]))
    assert counts(review)[0] == 2 and taught(review, DUCT, 490, 500, 510, 550) == [1, 1, 1, 0]


def test_a_rejected_tract_is_taught_and_takes_its_ducts_out_of_the_count(segment):
    review = segment()
    review.correct(lambda editor: editor.delete([at(review, 500, TRACT)]))
    review.correct(lambda editor: editor.confirm(at(review, 200, TRACT)))
    assert counts(review)[:2] == (1, 2) and at(review, 490, OUTSIDE)
    assert taught(review, TRACT, 200, 500, 800) == [1, 0, UNLABELLED]
    cases = load_cases(review.folder.path.parent / "reviewed.csv", [DUCT, TRACT], ["train"])
    sampler = PointSampler(cases, objects=0, surroundings=0, tissue=0, look_alikes=1, focus=TRACT)
    assert 420 <= sampler(np.random.default_rng(0), 50)[1][0] <= 580
    review.correct(lambda editor: editor.add(TRACT, box(440, 150, 560, 250)))
    assert counts(review)[:2] == (3, 3)


def test_an_export_that_was_corrected_in_a_viewer_is_a_correction(segment, tmp_path):
    review = segment()
    first, *_ = read_annotations(review.folder.path / "ducts.geojson").of(DUCT)[::-1]
    structures = read_annotations(review.folder.path / "structures.geojson").shapes
    mended = [Shape(DUCTULE, first), Shape("Bile duct: Damaged", Point(800, 200).buffer(12)), *structures[:2]]
    write_geojson(tmp_path / "mended.geojson", mended)

    def corrections(*options):
        printed = CliRunner().invoke(app, ["corrections", str(review.folder.path), *options], catch_exceptions=False)
        review.refresh()
        return printed.stdout

    assert "label file" in corrections("--add", str(tmp_path / "mended.geojson"))
    measured = review.folder.summary["measurements"]
    assert (measured["ducts"], measured["ductules"], measured["tracts"]) == (1, 1, 2)
    assert taught(review, DUCT, 200, 490, 800) == [1, 0, 1]
    corrections("--withdraw", "1")
    assert counts(review) == (3, 3, 1, "unreviewed")


def test_an_export_of_the_selection_or_with_a_new_outline_without_a_class_is_refused(segment, tmp_path):
    review, file = segment(), tmp_path / "export.geojson"
    ducts = read_annotations(review.folder.path / "ducts.geojson").shapes
    write_geojson(file, ducts[:1])
    with pytest.raises(AnnotationError, match="All objects"):
        review.take_file(file)
    write_geojson(file, [*ducts, Shape(DUCT, Point(800, 200).buffer(12))])
    exported = json.loads(file.read_text())
    del exported["features"][-1]["properties"]["classification"]
    file.write_text(json.dumps(exported))
    with pytest.raises(AnnotationError, match="1 of its outlines have no class"):
        review.take_file(file)
    assert not review.reading.history
    write_geojson(file, [*ducts[:1], Shape("Region*", box(0, 0, 1300, 400))])
    review.take_file(file)
    assert counts(review)[0] == 1


def test_an_export_is_trained_on_with_its_ductules_and_without_its_doubts(segment, tmp_path):
    shapes = [Shape(name, Point(x, 200).buffer(12)) for name, x in ((DUCT, 200), (DUCTULE, 500), (OUTSIDE, 800))]
    write_geojson(tmp_path / "export.geojson", shapes)
    (case,) = load_cases([{"image": tmp_path / "a.tiff", "label": tmp_path / "export.geojson"}], [DUCT], ["train"])
    assert [case.labels(grid(0, 0, 1), 1300)[DUCT][200, x] for x in (200, 500, 800, 1100)] == [1, 1, UNLABELLED, 0]


def test_a_review_keeps_no_figure_in_micrometres(segment):
    review = segment()
    review.correct(lambda editor: editor.confirm("T1"))
    (correction,) = json.loads(review.store.path.read_text())["corrections"]
    assert {key for shape in correction["objects"] for key in shape["measurements"]} == {"confidence", "cut", "unsure"}


def test_a_slide_that_has_moved_is_asked_for(segment, tmp_path):
    folder = segment().folder
    moved = (tmp_path / "a.tiff").rename(tmp_path / "moved.tiff")
    with pytest.raises(SlideError, match="--slide"):
        Review(folder)
    Review(folder, moved)
    assert Review(folder).slide.path == moved
