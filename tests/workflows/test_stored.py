"""Files of format version 1, which every later release must open."""

import gzip
import json

import pytest

import macn
from macn.analysis.assessment import assess
from macn.annotations import KNOWN_CLASSES
from macn.errors import OutputError
from macn.results import CorrectionStore, ResultFolder, load_findings
from macn.workflows.models import STARTER, open_model
from tests.tiny import disc, painted

DUCT = {
    "label": "Bile duct",
    "geometry": "POLYGON ((0 0, 10 0, 10 10, 0 10, 0 0))",
    "measurements": {"confidence": 0.9, "x_um": 5.0, "y_um": 5.0, "area_um2": 100.0, "short_diameter_um": 10.0},
    "name": "1",
}
BIOPSY = {"tissue_mm2": 1.0, "length_mm": 2.0, "core_pieces": 1, "collagen_percent": None, "no_collagen_reason": ""}
FINDINGS = {
    "format_version": 1,
    "provenance": {},
    "shapes": [DUCT],
    "biopsy": BIOPSY,
    "mpp": 1.0,
    "tracts_sought": False,
}
REVIEW = {
    "format_version": 1,
    "decisions": [{"kind": "duct", "verdict": "ductule", "shape": DUCT, "drawn": False, "time": ""}],
}


def test_findings_and_a_review_open(tmp_path):
    (tmp_path / ".findings.json.gz").write_bytes(gzip.compress(json.dumps(FINDINGS).encode()))
    (tmp_path / "review.json").write_text(json.dumps(REVIEW))
    folder = ResultFolder(tmp_path)
    measured = assess(load_findings(folder)[0], CorrectionStore(folder).load()).measurements
    assert (measured.review, measured.ducts, measured.ductules) == ("reviewed", 0, 1)


@pytest.mark.parametrize(("text", "message"), [('{"format_version": 3}', "newer MACN"), ('{"format_', "damaged")])
def test_a_review_that_cannot_be_read_is_not_taken_for_none(tmp_path, text, message):
    (tmp_path / "review.json").write_text(text)
    with pytest.raises(OutputError, match=message):
        CorrectionStore(ResultFolder(tmp_path)).load()


def test_the_starter_model_says_what_it_is_in_its_outputs(tmp_path):
    model = open_model("starter")
    assert list(model.all_rules) == list(KNOWN_CLASSES) and STARTER.stat().st_size < 30e6
    slide = painted(tmp_path / "a.tiff", disc((100, 100), 50, 50, 10))
    (folder,) = macn.segment(slide.path, "starter", tmp_path / "out", runtime="torch")
    for name in ("summary.json", "report.html", "ducts.geojson", "mask.tiff", "../cohort.csv"):
        assert b"for pre-annotation and fine-tuning only" in (folder / name).read_bytes()
