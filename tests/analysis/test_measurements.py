import csv
from dataclasses import asdict

import numpy as np
import pytest
from shapely import LineString, Point, box

import macn
from macn.analysis.assessment import assess
from macn.analysis.core_length import core_lengths_mm
from macn.analysis.fibrosis import with_fibrosis
from macn.analysis.findings import CANDIDATE, gather_findings
from macn.annotations import DUCT, IGNORE, TRACT, VEIN, Annotations, Shape
from macn.phantom import BiopsyPlan, draw_biopsy
from macn.results import ResultFolder
from macn.slides import open_slide, write_slide
from tests.tiny import painted


@pytest.mark.parametrize(("seed", "collagen", "bridges"), [(0, "blue", 3), (1, "green", 2), (2, "blue", 0)])
def test_a_phantom_is_measured_as_it_was_drawn(tmp_path, seed, collagen, bridges):
    plan = BiopsyPlan(
        5, mpp=1.5, tracts=6, ductless_tracts=2, central_veins=2, bridges=bridges, collagen=collagen, curvature=0.6
    )
    biopsy = draw_biopsy(seed, plan)
    write_slide(tmp_path / "a.tiff", biopsy.image, biopsy.mpp)
    slide = open_slide(tmp_path / "a.tiff")
    findings = with_fibrosis(gather_findings(slide, biopsy.shapes, True), slide)
    found = assess(findings)
    m = asdict(found.measurements)
    assert m["ducts"] == len(Annotations(biopsy.shapes).of(DUCT)) == sum(len(t.ducts) for t in found.tracts)
    assert (m["tracts"], m["tracts_with_duct"], m["tracts_without_duct"], m["central_veins"]) == (6, 4, 2, 2)
    assert m["length_mm"] == pytest.approx(biopsy.length_mm, rel=0.05)
    assert m["tissue_mm2"] == pytest.approx(biopsy.tissue.area * biopsy.mpp**2 / 1e6, rel=0.05)
    assert m["collagen_percent"] == pytest.approx(100 * biopsy.collagen_fraction, abs=2)
    names = {shape.geometry: shape.name for shape in findings.of(TRACT, VEIN)}
    assert {frozenset(bridge.name.split("-")) for bridge in found.bridges} == {
        frozenset(names[end.geometry] for end in ends) for ends in biopsy.bridges
    }
    assert (m["review"], m["duct_loss"], m["adequate"]) == ("unreviewed", None, False)


@pytest.mark.parametrize("cap", ["flat", "round"])
def test_length_follows_a_hairpin(cap):
    turn = np.linspace(0, np.pi, 50)
    line = LineString([(2000, -6000), *zip(2000 * np.cos(turn), 2000 * np.sin(turn), strict=True), (-2000, -3000)])
    expected = (line.length + 800 * (cap == "round")) / 1000
    assert core_lengths_mm(line.buffer(400, cap_style=cap), 1.0) == [pytest.approx(expected, rel=0.02)]
    assert core_lengths_mm(box(0, 0, 5000, 4000), 1.0) is None


@pytest.fixture
def findings(tmp_path):
    """Tracts with: a duct, nothing, nothing, a weak candidate, Ignore*, and nothing but cut by the edge."""
    slide = painted(tmp_path / "a.tiff", np.zeros((400, 1400), bool))
    shapes = [Shape(TRACT, box(100 + 200 * i, 100, 200 + 200 * i, 200)) for i in range(5)]
    shapes += [Shape(TRACT, box(1100, 300, 1200, 400)), Shape(IGNORE, box(940, 140, 960, 160))]
    shapes += [
        Shape(DUCT, Point(150, 150).buffer(10)),
        Shape(CANDIDATE, Point(750, 150).buffer(10), {"confidence": 0.3}),
    ]
    return with_fibrosis(gather_findings(slide, shapes, True), slide)


def test_indeterminate_tracts_are_left_out_of_shares(findings):
    found = assess(findings)
    assert sorted(tract.state for tract in found.tracts) == ["duct", *["indeterminate"] * 3, "none", "none"]
    m = asdict(found.measurements)
    assert (m["share_with_duct"], m["tracts_indeterminate"], m["complete_tracts"], m["ducts"]) == (0.333, 3, 5, 1)
    assert m["collagen_percent"] is None and "trichrome" in m["no_collagen_reason"]


def test_the_labelled_biopsy_does_not_read_as_duct_loss(real_data, tmp_path):
    liver = real_data / "liver"
    (folder,) = macn.report_labels(liver / "transplant.tiff", tmp_path, liver / "transplant.geojson")
    m = ResultFolder(folder).summary["measurements"]
    assert (m["ducts"], m["tracts"], m["duct_loss"], m["collagen_percent"]) == (16, 20, None, None)
    assert m["share_with_duct"] > 0.5
    with (folder / "ducts.csv").open() as table:
        assert all(row["tract"] for row in csv.DictReader(table))
