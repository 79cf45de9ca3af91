from itertools import combinations

import numpy as np
import pytest
import shapely

from macn.geometry import polygons_of
from macn.phantom import BiopsyPlan
from macn.phantom.layout import lay_out

PLANS = {
    "crowded": BiopsyPlan(length_mm=1, width_mm=0.3, tracts=3, ductless_tracts=1, central_veins=1, bridges=3),
    "bent": BiopsyPlan(length_mm=3, width_mm=1.5, tracts=3, central_veins=2, bridges=2, curvature=0.6),
    "long": BiopsyPlan(length_mm=20, mpp=1, tracts=11, ductless_tracts=6, central_veins=5, bridges=4),
    "far apart": BiopsyPlan(length_mm=6, width_mm=0.3, tracts=1, central_veins=1, bridges=1, curvature=0.6),
    "empty": BiopsyPlan(length_mm=0.4, width_mm=0.4, tracts=0, central_veins=0),
}


@pytest.fixture(scope="module", params=PLANS)
def plan(request):
    return PLANS[request.param]


@pytest.fixture(scope="module")
def layout(plan):
    return lay_out(np.random.default_rng(0), plan)


def test_counts_follow_the_plan(plan, layout):
    ducts = [len(tract.ducts) for tract in layout.tracts]
    assert (len(ducts), ducts.count(0)) == (plan.tracts, plan.ductless_tracts)
    assert all(count <= 3 for count in ducts)
    assert all(tract.arteries for tract in layout.tracts)
    assert len(layout.sites) - len(ducts) == plan.central_veins


def test_outlines_nest_and_never_overlap(layout):
    assert shapely.box(0, 0, *layout.size_um).contains_properly(layout.tissue)
    assert not any(a.outline.intersects(b.outline) for a, b in combinations(layout.sites, 2))
    for site in layout.sites:
        assert layout.tissue.contains_properly(site.outline)
        assert all(tube.is_valid and site.outline.contains_properly(tube) for tube in site.tubes)
        assert not any(a.intersects(b) for a, b in combinations(site.tubes, 2))


def test_only_bridges_join_one_site_to_another(plan, layout):
    assert len(polygons_of(layout.stroma)) == len(layout.sites) - plan.bridges


def test_the_core_has_the_planned_size(plan, layout):
    assert layout.tissue.area / 1e6 == pytest.approx(plan.length_mm * plan.width_mm, rel=0.15)


def test_ducts_vary_in_size_and_tilt_and_some_touch():
    plan = BiopsyPlan(length_mm=20, tracts=40, central_veins=0)
    tracts = lay_out(np.random.default_rng(0), plan).tracts
    ducts = [duct for tract in tracts for duct in tract.ducts]
    widths = shapely.length(shapely.maximum_inscribed_circle(ducts)) * 2
    lengths = shapely.minimum_bounding_radius(ducts) * 2
    assert 12 < widths.min() < 22 and 40 < widths.max() < 62
    assert 0.1 < np.mean(lengths / widths > 1.5) < 0.5
    touching = sum(a.distance(b) < 0.1 for tract in tracts for a, b in combinations(tract.ducts, 2))
    assert 0 < touching < len(tracts) / 4
