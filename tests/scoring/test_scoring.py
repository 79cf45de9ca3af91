from dataclasses import replace

import numpy as np
import pytest
from shapely import box

from macn.annotations import DUCT, DUCTULE, TRACT, Shape
from macn.classes import ClassRule
from macn.data import load_cases
from macn.metrics import ObjectCounts
from macn.scoring.cases import flat_scores, score_case, summarise
from macn.scoring.choosing import RuleSearch, Standing
from tests.tiny import labelled, painted

CLASSES = [TRACT, DUCTULE, DUCT]


def square(x, y, side=20):
    return box(x, y, x + side, y + side)


@pytest.fixture
def score(tmp_path):
    slide = painted(tmp_path / "a.tiff", np.zeros((1000, 1000), bool))

    def score(predicted, **labels):
        (case,) = load_cases([labelled(slide, **labels)], CLASSES, ["train"], required_classes=())
        shapes = [Shape(name, outline) for name, outlines in predicted.items() for outline in outlines]
        return summarise([score_case(case, CLASSES, shapes)], CLASSES, DUCT)

    return score


@pytest.mark.parametrize(
    ("predicted", "found", "false"),
    [
        ([square(0, 0, 1000)], 0, 1),
        ([square(100, 100, 10)], 0, 1),
        ([box(100, 100, 107, 120)], 1, 0),
        ([box(100, 100, 110, 120), box(110, 100, 120, 120)], 1, 1),
        ([box(100, 100, 150, 120)], 1, 0),
    ],
    ids=["a blob over it", "a speck in it", "a third of it", "both halves", "one outline over two"],
)
def test_a_match_needs_a_real_overlap_both_ways(score, predicted, found, false):
    objects = score({DUCT: predicted}, duct=[square(100, 100), square(130, 100)])["object"]
    assert (objects["found"], objects["predicted"] - objects["found"]) == (found, false)
    assert objects["f1"] == 2 * found / (2 + found + false)


def test_what_is_doubtful_is_not_false_but_shows_in_the_count(score):
    labels = {"duct": [square(10, 10)], "ductule": [square(100, 10)], "ignore": [square(200, 10)]}
    predicted = [square(x, 10) for x in (10, 100, 200, 900)]
    objects = score({DUCT: predicted}, **labels, region=[square(0, 0, 500)])["object"]
    assert (objects["f1"], objects["excused"], objects["count_error"]) == (1, 2, 2)


def test_the_papers_pixel_score_takes_ductules_for_ducts_and_the_counts_do_not(score):
    result = score({DUCTULE: [square(10, 10), square(100, 10)]}, duct=[square(10, 10)], ductule=[square(100, 10)])
    assert result["pixel"]["iou"] == 1 and result["object"]["found"] == 0
    assert result["classes"][DUCTULE]["object"]["precision"] == 0.5


def test_a_class_that_nobody_sought_is_not_scored(score):
    result = score({TRACT: [square(0, 0, 100)], DUCT: [square(10, 10)]}, duct=[square(10, 10)])
    assert list(result["classes"]) == [DUCT] and result["counts_f1"] == 1


def test_agreement_on_whether_a_tract_has_a_duct(score):
    """Found; missed; invented; rightly none; and one whose only profile is doubtful."""
    tracts = [square(x, 0, 100) for x in range(0, 1000, 200)]
    labels = {"tract": tracts, "duct": [square(40, 40), square(240, 40)], "ignore": [square(840, 40)]}
    result = score({DUCT: [square(10, 10), square(440, 40), square(840, 40)], TRACT: tracts[:4]}, **labels)
    assert result["tract_agreement"] == {"share": 0.5, "tracts": 4, "agreed": 2, "duct_missed": 1, "duct_invented": 1}
    flat = flat_scores({**result, "threshold": 0.5})
    assert (flat["portal_tract_recall"], flat["portal_tract_count_error"]) == (0.8, -1)


@pytest.mark.parametrize(("fewer_false", "chosen"), [(1, 0.7), (6, 0.9)])
def test_a_threshold_moves_only_for_more_than_one_object(fewer_false, chosen):
    rule = ClassRule(DUCT, min_confidence=0.7)
    trials = {rule: ObjectCounts(20, 15, 8), replace(rule, min_confidence=0.9): ObjectCounts(20, 15, 8 - fewer_false)}
    assert RuleSearch(confidences=[0.9]).choose({DUCT: rule}, [trials])[DUCT].min_confidence == chosen


def test_a_fine_tuned_model_must_be_better_and_worse_in_no_class():
    parent = Standing([0.6, 0.5], {DUCT: 0.4, TRACT: 0.8})
    assert Standing([0.7, 0.4], {DUCT: 0.6, TRACT: 0.8}).why_not_replace(parent) is None
    assert Standing([0.6, 0.6], parent.f1).why_not_replace(parent) is None
    assert "'Portal tract' fell" in Standing([0.8, 0.9], {DUCT: 0.9, TRACT: 0.7}).why_not_replace(parent)
    assert "neither" in parent.why_not_replace(parent)
