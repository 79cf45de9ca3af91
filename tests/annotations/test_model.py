import pickle

import pytest
from shapely import box

from macn.annotations import DUCT, IGNORE, REGION, Annotations, Shape, label_key

SQUARE = box(0, 0, 10, 10)


def named(*labels):
    return Annotations([Shape(label, SQUARE) for label in labels])


@pytest.mark.parametrize(
    ("typed", "standard"),
    [("bile_duct ", DUCT), ("BILE-DUCT", DUCT), ("Bile\u00a0 duct", DUCT), ("Region", REGION), ("ignore *", IGNORE)],
)
def test_spellings_of_one_class(typed, standard):
    assert label_key(typed) == label_key(standard)


@pytest.mark.parametrize(("one", "other"), [("Region1", REGION), ("Bile ductule", DUCT), ("CK7-", "CK7")])
def test_different_classes_stay_apart(one, other):
    assert label_key(one) != label_key(other)


def test_a_subclass_belongs_to_its_base():
    annotations = named("Bile duct: Damaged", "Artery: Bile duct")
    assert len(annotations.of(DUCT)) == 1
    assert annotations.renamed({"Bile duct: Damaged": IGNORE}).of(DUCT) == []


def test_renaming_is_done_once_and_ignores_spelling():
    renamed = named("BD", "bd: small", "Bile duct", "Artery").renamed({"bd": DUCT, DUCT: IGNORE})
    assert [shape.label for shape in renamed.shapes] == [DUCT, DUCT, IGNORE, "Artery"]


def test_the_summary_pools_spellings_and_subtracts_holes():
    annotations = Annotations([Shape("bile_duct", SQUARE), Shape(DUCT, SQUARE - box(1, 1, 3, 3))])
    assert annotations.summary() == {DUCT: {"count": 2, "area_px": 196}}


def test_annotations_can_be_sent_to_workers():
    assert pickle.loads(pickle.dumps(named(DUCT))) == named(DUCT)
