"""Networks that read their answer off the colours, so that what each rule must do is known."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
from shapely import box

from macn.analysis.appearance import describe_tissue
from macn.annotations import ARTERY, DUCT, DUCTULE, TRACT, VEIN, read_annotations
from macn.classes import class_rules
from macn.errors import ConfigError
from macn.inference import ObjectFinder, SlideInferer
from macn.results import ResultFolder
from macn.slides import find_tissue
from macn.workflows.regions import segment_region
from macn.workflows.review import Review
from macn.workflows.segmentation import Cohort, list_slides
from macn.workflows.slide_result import SlideAnalyser
from tests.tiny import PINK, colour_model, labelled, on_torch, written

GLASS, STROMA, SCAR = (245, 245, 245), (200, 120, 200), (210, 130, 180)
SURE, FAINT, ARTERIOLE, SMALL_DUCT, SHADOW = (40, 20, 90), (90, 50, 130), (170, 40, 60), (60, 60, 140), (236, 236, 236)
TUBES = (SURE, FAINT, ARTERIOLE, SMALL_DUCT)
RULES = class_rules(
    [DUCT, DUCTULE, ARTERY, TRACT],
    changes={DUCT: {"min_confidence": 0.7}, TRACT: {"min_confidence": 0.75, "tube_bonus": 0.15}},
)


@pytest.fixture
def slide(tmp_path):
    rgb = np.full((1000, 1600, 3), PINK, np.uint8)
    rgb[:, 1300:] = GLASS
    boxes = {
        STROMA: [(100, 100, 300, 200)],
        SCAR: [(600, 100, 120, 120), (900, 100, 120, 120)],
        # In the tract; in the first scar; in the lobule.
        SURE: [(120, 120, 20, 20), (640, 140, 20, 20), (500, 800, 20, 20)],
        FAINT: [(180, 120, 20, 20)],
        ARTERIOLE: [(240, 120, 20, 20)],
        SMALL_DUCT: [(300, 120, 20, 20)],
        SHADOW: [(1450, 500, 20, 20)],
    }
    for colour, places in boxes.items():
        for x, y, width, height in places:
            rgb[y : y + height, x : x + width] = colour
    return written(tmp_path / "a.tiff", rgb)


@pytest.fixture
def model(slide):
    portal = {STROMA: 0.95, SCAR: 0.65}
    familiar = describe_tissue([(slide, find_tissue(slide))], 50)
    first = colour_model({TRACT: portal}, 2.0, rules=RULES, look_above={TRACT: 0.3}, appearance=familiar)
    colours = {
        TRACT: portal,
        ARTERY: {ARTERIOLE: 0.95},
        DUCTULE: {SMALL_DUCT: 0.95},
        DUCT: {SURE: 0.95, FAINT: 0.6, ARTERIOLE: 0.8, SMALL_DUCT: 0.8, SHADOW: 0.95},
    }
    return colour_model(colours, rules=RULES, first_stage=first, passes=2, appearance=familiar)


def corners(slide, model, **options):
    """The top left corner of each outline, by its label."""
    prediction = SlideInferer(model, runtime="torch", **options)(slide, box(0, 0, slide.width, slide.height))
    found = {}
    for shape in ObjectFinder(prediction, model).structures():
        found.setdefault(shape.label, []).append(tuple(map(round, shape.geometry.bounds[:2])))
    return found


IN_TRACTS = {
    DUCT: [(120, 120), (640, 140)],
    "Candidate": [(180, 120)],
    ARTERY: [(240, 120)],
    DUCTULE: [(300, 120)],
    TRACT: [(100, 100), (600, 100)],
    "Tract candidate": [(900, 100)],
}
EVERYWHERE = {**IN_TRACTS, "Biliary profile outside tracts": [(500, 800)]}


def test_the_duct_network_runs_only_where_the_first_stage_saw_something(slide, model):
    assert corners(slide, model) == IN_TRACTS
    in_tracts = model.network.pixels_seen
    assert corners(slide, model, shortcuts=False) == EVERYWHERE
    assert in_tracts < (model.network.pixels_seen - in_tracts) / 5


def test_a_second_pass_runs_only_where_the_first_saw_something(slide):
    def pixels_seen(passes, **options):
        model = colour_model({DUCT: {SURE: 0.9}}, passes=passes)
        assert corners(slide, model, **options) == {DUCT: [(120, 120), (640, 140), (500, 800)]}
        return model.network.pixels_seen

    once = pixels_seen(1)
    assert once < pixels_seen(2) < 1.1 * once and pixels_seen(2, shortcuts=False) > 1.9 * once


def test_a_first_stage_hides_nothing_on_tissue_that_it_does_not_know(slide, model):
    assert corners(slide, replace(model, first_stage=replace(model.first_stage, appearance=[[0.0] * 7]))) == EVERYWHERE


def test_neither_a_portal_vein_nor_glass_is_a_central_vein(slide):
    # The vein output is high on the arteriole's square in the tract, on the lobule's dark square and on the shadow.
    rules = class_rules([DUCT, TRACT, VEIN], changes={VEIN: {"min_area_um2": 100, "rivals": [], "min_tissue_share": 0}})
    colours = {DUCT: {}, TRACT: {STROMA: 0.9, SCAR: 0.9}, VEIN: {SURE: 0.9, ARTERIOLE: 0.9, SHADOW: 0.9}}
    assert corners(slide, colour_model(colours, rules=rules))[VEIN] == [(500, 800)]


def test_without_a_tract_class_every_duct_on_tissue_counts(slide):
    assert corners(slide, colour_model({DUCT: {SURE: 0.9, SHADOW: 0.9}})) == {
        DUCT: [(120, 120), (640, 140), (500, 800)]
    }


def test_each_class_has_its_own_size_limits(slide, model):
    limited = class_rules(
        [ARTERY, TRACT], changes={ARTERY: {"min_area_um2": 500}, "portal tract": {"max_area_um2": 2e4}}
    )
    found = corners(slide, model.with_rules(limited))
    assert ARTERY not in found and found[TRACT] == [(600, 100), (900, 100)] and found[DUCT] == [(640, 140)]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"Bile dcut": {}}, "Did you mean 'Bile duct'"),
        ({DUCT: {"treshold": 0.5}}, "Did you mean 'threshold'"),
        ({DUCT: {"threshold": 85}}, "Give a probability"),
        ({DUCT: {"min_area_um2": "big"}}, "Give a number"),
        ({DUCT: 0.5}, "KEY: VALUE"),
    ],
)
def test_a_wrong_rule_is_named(changes, message):
    with pytest.raises(ConfigError, match=message):
        class_rules([DUCT], changes=changes)


def test_a_region_gives_whole_objects_as_the_whole_slide_does(slide, model):
    whole = segment_region(on_torch(model), slide, None)
    part = segment_region(on_torch(model), slide, box(235, 115, 265, 205))
    assert [shape.label for shape in part] == [ARTERY, TRACT] and all(shape in whole for shape in part)


def result(slide, model, out, labels=None):
    analyser = SlideAnalyser(SlideInferer(model, runtime="torch", shortcuts=labels is not None))
    (folder,) = Cohort(list_slides(slide.path, labels=labels), analyser, out).run()
    return folder, json.loads((folder / "summary.json").read_text())["measurements"]


def test_the_headline_has_only_ducts_in_tracts(slide, model, tmp_path):
    folder, measured = result(slide, model, tmp_path / "out")
    counts = [measured[key] for key in ("ducts", "ductules", "profiles_outside_tracts", "arteries", "tracts")]
    assert counts == [2, 1, 1, 1, 2]
    with (folder / "ducts.csv").open() as table:
        assert [row["kind"] for row in csv.DictReader(table)] == ["duct", "duct", "ductule", "outside tracts"]
    assert len(read_annotations(folder / "ducts.geojson").of(DUCT)) == 2
    assert "1 biliary profile outside tracts" in (folder / "report.html").read_text()


def test_a_tract_that_fell_short_for_want_of_a_duct_must_be_reviewed(slide, model, tmp_path):
    review = Review(ResultFolder(result(slide, model, tmp_path / "out")[0]))
    review.correct(lambda editor: editor.confirm("T1"))
    review.correct(lambda editor: editor.confirm("T2"))
    assert [item.name for item in review.assessment.headline.waiting] == ["T3"]
    with pytest.raises(ConfigError, match="until these are reviewed: T3"):
        review.correct(lambda editor: editor.sign_off())
    review.correct(lambda editor: editor.confirm("T3"))
    measured = review.assessment.measurements
    assert (measured.tracts, measured.tracts_without_duct) == (3, 1)


def test_the_duct_network_runs_in_the_users_own_tracts(slide, model, tmp_path):
    row = labelled(slide, tract=[box(450, 750, 600, 900)])
    measured = result(slide, model, tmp_path / "out", row["label"])[1]
    assert [measured[key] for key in ("ducts", "tracts", "profiles_outside_tracts")] == [1, 1, 2]


def test_a_model_without_ducts_counts_none(slide):
    with pytest.raises(ConfigError, match="no class 'Bile duct'"):
        SlideAnalyser(on_torch(colour_model({TRACT: {STROMA: 0.9}})))
