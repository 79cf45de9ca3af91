"""The statement on duct loss, from worked cases and from every order of a review."""

from dataclasses import replace
from itertools import product
from operator import methodcaller

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binomtest
from shapely import Point, box

from macn.analysis.assessment import assess
from macn.analysis.corrections import Reading
from macn.analysis.cut_tracts import is_cut
from macn.analysis.duct_loss import Answer, Grade, Question, Tally, grade, settled_grade, tally_of
from macn.analysis.ducts import measure_duct
from macn.analysis.edits import Editor
from macn.analysis.findings import CANDIDATE, TRACT_CANDIDATE, Findings
from macn.analysis.pieces import Piece
from macn.annotations import ARTERY, DUCT, TRACT, Shape
from tests.slides import files
from tests.tiny import PINK, written


@pytest.mark.parametrize(
    ("with_duct", "without_duct", "unpaired", "tracts", "expected"),
    [
        (0, 1, 0, 1, Grade.TOO_FEW_TRACTS),
        (0, 5, 5, 20, Grade.TOO_FEW_TRACTS),
        (6, 0, 0, 6, Grade.NO_LOSS),
        (8, 2, 0, 10, Grade.NO_LOSS),
        (7, 2, 0, 9, Grade.LOSS),
        (5, 5, 0, 10, Grade.LOSS),
        (4, 7, 0, 19, Grade.DUCTOPENIA),
        (0, 6, 0, 6, Grade.DUCTOPENIA),
        (5, 1, 1, 6, Grade.NO_LOSS),
        (13, 2, 2, 15, Grade.LOSS),
        (13, 2, 2, 20, Grade.NO_LOSS),
    ],
)
def test_worked_cases(with_duct, without_duct, unpaired, tracts, expected):
    assert grade(Tally(with_duct, without_duct, unpaired, tracts)) is expected


def slide_with(*tracts):
    """Findings with a tract for each text, 1 mm apart. Its words say what the tract is and holds."""
    shapes = []
    for index, words in enumerate(map(str.split, tracts)):
        x, confidence = 1000 * (index + 1), 0.65 if "doubtful" in words else 0.9
        label = TRACT_CANDIDATE if "faint" in words else TRACT
        facts = {"cut": int("cut" in words), "confidence": confidence}
        shapes.append(Shape(label, box(x, 1000, x + 200, 1200), facts, f"T{index}"))
        for word, label, y in (("duct", DUCT, 1030), ("candidate", CANDIDATE, 1090), ("artery", ARTERY, 1150)):
            if word in words:
                shapes.append(Shape(label, Point(x + 100, y).buffer(15), {"confidence": 0.6}, f"{word}{index}"))
    tissue = box(0, 0, 1000 * (len(tracts) + 2), 2200)
    pieces = [Piece("A", tissue, 1, tissue.area / 1e6, 25.0, 1)]
    return Findings([measure_duct(shape, 1.0) for shape in shapes], pieces, 1.0, tracts_sought=True)


def after(findings, reading, edit):
    correction = edit(Editor(findings, assess(findings, reading), lambda outline: False))
    return Reading([*reading.history, correction])


def confirmed(findings, names):
    reading = Reading()
    for name in names:
        reading = after(findings, reading, methodcaller("confirm", name))
    return assess(findings, reading)


def reviewed(*tracts):
    findings = slide_with(*tracts)
    return confirmed(findings, [tract.name for tract in findings.of(TRACT)])


def test_only_complete_tracts_are_counted():
    found = reviewed(*[""] * 7, *["duct"] * 4, *["cut"] * 4, *["cut duct"] * 4)
    assert "7 of 11 complete portal tracts have no duct: more than half" in found.statement
    measured = found.measurements
    assert (measured.review, measured.duct_loss, measured.ductopenia, measured.tracts) == ("reviewed", True, True, 19)
    interval = binomtest(4, 11).proportion_ci(method="wilson")
    assert (measured.share_with_duct_low, measured.share_with_duct_high) == pytest.approx(interval, abs=0.001)


def test_too_few_tracts_give_no_statement():
    found = reviewed("")
    assert found.measurements.duct_loss is None and "fewer than 6" in found.statement


def test_loss_in_a_third_of_the_tracts_is_stated():
    found = reviewed(*[""] * 3, *["duct"] * 6)
    assert (found.measurements.duct_loss, found.measurements.ductopenia) == (True, False)
    assert "over 20%" in found.statement


def test_unpaired_arteries_are_counted_in_cut_tracts_too():
    found = reviewed("artery", "cut artery", "cut", *["duct artery"] * 9)
    assert (found.measurements.tracts_with_unpaired_artery, found.measurements.duct_loss) == (2, True)
    assert "2 of all 12 tracts have an artery without a duct" in found.statement


def test_an_artery_at_the_edge_may_have_its_duct_in_the_missing_part():
    findings = slide_with("artery", "cut artery", *["duct"] * 9)
    narrow = replace(findings, pieces=[replace(findings.pieces[0], outline=box(0, 900, 20_000, 1200))])
    measured = confirmed(narrow, [tract.name for tract in narrow.of(TRACT)]).measurements
    assert (measured.tracts_with_unpaired_artery, measured.duct_loss) == (1, False)


@pytest.mark.parametrize("unopened", ["doubtful", "candidate", "faint"])
def test_unopened_tracts_hold_the_statement_back(unopened):
    findings = slide_with(*[unopened] * 5, *["duct"] * 6)
    measured = confirmed(findings, [f"T{index}" for index in range(5, 11)]).measurements
    assert (measured.review, measured.duct_loss, measured.ductless_tracts_to_review) == ("partly reviewed", None, 5)


questions = st.builds(
    Question,
    st.booleans(),
    st.booleans(),
    st.sampled_from(
        [set(Answer), {Answer.NO_DUCT, Answer.DUCT}, {Answer.UNSURE, Answer.DUCT}, {Answer.NO_DUCT}, {Answer.UNSURE}]
    ),
)


@settings(max_examples=300)
@given(st.lists(questions, max_size=4), st.integers(0, 20), st.integers(0, 8), st.integers(0, 2))
def test_the_extremes_stand_for_every_way_of_finishing(open_ones, with_duct, without_duct, unpaired):
    tracts = [Question(True, False, {Answer.DUCT})] * with_duct + open_ones
    tracts += [Question(True, index < unpaired, {Answer.NO_DUCT}) for index in range(without_duct)]
    ends = product(*(tract.answers for tract in tracts))
    grades = {grade(tally_of(list(zip(tracts, answers, strict=True)))) for answers in ends}
    assert settled_grade(tracts) is (grades.pop() if len(grades) == 1 else None)


KINDS = ["", "", "duct", "duct", "duct artery", "artery", "candidate", "doubtful", "cut artery", "cut duct", "faint"]


@given(st.lists(st.sampled_from(KINDS), min_size=8, max_size=14), st.randoms())
def test_no_statement_is_taken_back_and_no_order_changes_it(tracts, random):
    findings, reading, stated = slide_with(*tracts), Reading(), []
    for tract in random.sample(findings.of(TRACT, TRACT_CANDIDATE), len(tracts)):
        x, y = tract.geometry.bounds[:2]
        if (mended := random.choices([None, DUCT, ARTERY], (4, 1, 1))[0]) and tract.label == TRACT:
            reading = after(findings, reading, methodcaller("add", mended, Point(x + 40, y + 40).buffer(6)))
        answer = random.choices(
            [("confirm", tract.name), ("cannot_tell", tract.name), ("delete", [tract.name])], (6, 1, 1)
        )
        reading = after(findings, reading, methodcaller(*answer[0]))
        stated.append(assess(findings, reading).headline.grade)
    final = assess(findings, reading)
    first_stated = next(index for index, each in enumerate(stated) if each)
    assert set(stated[first_stated:]) == {final.headline.grade}
    # Only the corrections of one tract keep their order.
    places = random.sample(range(len(tracts) + 2), len(tracts) + 2)
    shuffled = sorted(
        reading.history, key=lambda each: places[int(next(iter(each.looked.values())).centroid.x // 1000)]
    )
    again = assess(findings, Reading(shuffled))
    assert (again.measurements, again.statement) == (final.measurements, final.statement)


@pytest.mark.parametrize("mpp", [0.5, 1.0])
@pytest.mark.parametrize(
    ("rim_um", "outline_short_um", "cut"), [(0, 0, True), (0, 8, True), (2, 0, False), (6, 0, False), (15, 0, False)]
)
def test_a_tract_is_whole_if_any_liver_lies_between_it_and_the_glass(tmp_path, mpp, rim_um, outline_short_um, cut):
    def px(um):
        return round(um / mpp)

    rgb = files.canvas(px(700), px(600))
    rgb[px(100) : px(503), px(100) : px(600)] = PINK
    rgb[px(380) : px(503 - rim_um), px(300) : px(420)] = 170, 140, 200
    noise = np.random.default_rng(0).integers(-3, 4, rgb.shape)
    slide = written(tmp_path / "a.tiff", (rgb + noise).astype(np.uint8), mpp)
    tract = box(px(300), px(380), px(420), px(503 - rim_um - outline_short_um))
    assert is_cut(slide, tract) is cut
