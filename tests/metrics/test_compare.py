import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from shapely import STRtree, box

from macn.geometry import grid, merge, rasterize
from macn.metrics import AreaCounts, Truth, compare, pool

REGION = box(0, 0, 1000, 1000)
boxes = st.lists(
    st.builds(lambda x, y, w, h: box(x, y, x + w, y + h), *[st.integers(0, 30)] * 2, *[st.integers(1, 12)] * 2),
    max_size=5,
)


def count(predicted, labelled, doubtful=(), region=REGION, mpp=1.0):
    return compare(
        STRtree(predicted), Truth(STRtree(labelled), STRtree(doubtful), STRtree(labelled), REGION, mpp), region
    )


@given(boxes, boxes, boxes)
def test_areas_equal_counted_pixels(predicted, labelled, doubtful):
    region = box(5, 5, 35, 35)
    p, t, d, r = (rasterize(shapes, grid(0, 0, 1), 50, 50) for shapes in (predicted, labelled, doubtful, [region]))
    counted = r & (t | ~d)
    counts = count(merge(predicted), labelled, doubtful, region)
    expected = [np.sum(mask & counted) for mask in (p & t, p, t)]
    assert [counts.overlap_um2, counts.predicted_um2, counts.labelled_um2] == expected


def test_scores_by_hand():
    labelled = [box(0, 0, 20, 20), box(100, 0, 120, 20)]
    scores = count([box(0, 0, 20, 15), box(500, 500, 510, 510)], labelled).scores()
    assert scores["pixel"] == pytest.approx({"precision": 0.75, "recall": 0.375, "f1": 0.5, "iou": 1 / 3})
    assert scores["pixel_filtered"]["precision"] == 1
    assert scores["object"]["dice"] == pytest.approx((0.75 + 0.5) * (600 / 700) / 2)
    assert scores["false_per_mm2"] == pytest.approx(1 / (1 - 0.0008))


def test_what_is_unlabelled_or_doubtful_is_neither_right_nor_wrong():
    inner, outer, doubtful = box(10, 10, 30, 30), box(600, 600, 620, 620), box(100, 100, 120, 120)
    scores = count([inner, doubtful, box(700, 0, 720, 20)], [inner, outer], [doubtful], box(0, 0, 500, 500)).scores()
    assert scores["pixel"]["iou"] == scores["boundary"]["f1"] == 1


def test_the_boundary_tolerance_is_in_micrometres():
    labelled, predicted = [box(100, 100, 200, 200)], [box(97, 97, 203, 203)]
    assert [count(predicted, labelled, mpp=mpp).scores()["boundary"]["f1"] for mpp in (0.25, 1)] == [1, 0]


def test_pooling_adds_counts_and_nothing_scores_none():
    duct = box(0, 0, 10, 10)
    assert pool(AreaCounts, [count([duct], [duct]), count([box(0, 0, 30, 10)], [])]).scores()["pixel"]["iou"] == 0.25
    assert pool(AreaCounts, []).scores()["pixel"]["iou"] is None
