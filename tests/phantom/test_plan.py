import pytest

from macn.phantom import BiopsyPlan


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"length_mm": 0.1}, "length_mm"),
        ({"width_mm": 0.1}, "width_mm"),
        ({"mpp": 0}, "mpp"),
        ({"mpp": float("nan")}, "mpp"),
        ({"tracts": 40}, "tracts"),
        ({"length_mm": 1.5}, "central_veins"),
        ({"tracts": 2, "ductless_tracts": 3}, "ductless_tracts"),
        ({"bridges": 8}, "bridges"),
        ({"tracts": 0, "bridges": 1}, "bridges"),
        ({"collagen": "red"}, "collagen"),
        ({"curvature": 3}, "curvature"),
        ({"fat": -0.1}, "fat"),
        ({"length_mm": 40, "mpp": 0.2}, "too many pixels"),
    ],
)
def test_an_impossible_plan_names_what_to_change(settings, named):
    with pytest.raises(ValueError, match=f"Biopsy plan: {named}"):
        BiopsyPlan(**settings)


def test_central_veins_lie_between_tracts():
    assert BiopsyPlan(tracts=3, central_veins=2).is_tract == [True, False, True, False, True]
