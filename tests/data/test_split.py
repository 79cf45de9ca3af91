from collections import defaultdict

import numpy as np
import pytest
from shapely import Polygon, box

from macn.data import data_fingerprint, load_cases, split_cases
from macn.errors import ManifestError
from tests.tiny import disc, labelled, painted


def make(folder, count, side=1200, **shapes):
    shapes = shapes or {"duct": [box(x, y, x + 20, y + 20) for x in (100, 700) for y in (100, 700)]}
    slides = [painted(folder / f"{i}.tiff", disc((side, side), 50, 50, 5 + i)) for i in range(count)]
    return load_cases([labelled(slide, **shapes) for slide in slides], ["Bile duct"], ["train"])


def test_whole_patients_where_there_are_enough(tmp_path):
    split = split_cases(make(tmp_path, 5), 0.2, 100)
    train, validation = ({case.patient for case in side} for side in (split.train, split.validation))
    assert (len(train), len(validation)) == (4, 1) and not train & validation
    assert "patients set aside" in split.method


def test_else_whole_regions(tmp_path):
    regions = [box(x, 0, x + 150, 150) for x in range(0, 1000, 200)]
    split = split_cases(make(tmp_path, 1, region=regions, duct=[r.centroid.buffer(9) for r in regions]), 0.2, 100)
    assert split.validation[0].region.area == 150**2 and split.train[0].region.area == 4 * 150**2
    assert split.train[0].region.intersection(split.validation[0].region).is_empty


def test_one_slide_without_regions_has_ducts_on_both_sides(tmp_path):
    described = split_cases(make(tmp_path, 1), 0.2, 100).describe()
    assert [described[side][0]["objects"] for side in ("train", "validation")] == [3, 1]


def test_a_biopsy_in_many_pieces_with_all_its_ducts_in_one(tmp_path):
    pieces = [box(0, 0, 1200, 200), *(box(x, 900, x + 100, 1000) for x in range(0, 1000, 200))]
    ducts = [box(x, 90, x + 20, 110) for x in (100, 600, 1100)]
    described = split_cases(make(tmp_path, 1, region=pieces, duct=ducts), 0.2, 100).describe()
    assert [described[side][0]["objects"] for side in ("train", "validation")] == [2, 1]


def test_validation_is_capped_and_keeps_ducts(tmp_path):
    (case,) = make(tmp_path, 1, 3000)
    (sample,) = split_cases([case, case.within(case.region, "val")], 0.2, 2).validation
    assert np.isclose(sample.mm2(sample.region), 2) and len(sample.labelled("Bile duct")) == 4


def test_nothing_to_learn_from_is_an_error(tmp_path):
    with pytest.raises(ManifestError, match="Label some first"):
        split_cases(make(tmp_path, 1, region=[box(0, 0, 99, 99)], duct=[box(500, 500, 520, 520)]), 0, 100)


def test_the_fingerprint_follows_labels_not_order(tmp_path):
    first, second = make(tmp_path, 2, 800)
    assert data_fingerprint([first, second]) == data_fingerprint([second, first])
    assert data_fingerprint([first]) != data_fingerprint([first.within(box(0, 0, 9, 9), "train")])


@pytest.mark.parametrize("start", [1, 3, 5])
def test_as_slides_are_added_no_tissue_changes_sides(tmp_path, start):
    """From one slide to nine, which also passes from setting regions aside to setting patients aside."""
    cases, history = make(tmp_path, 9), None
    trained, held_out = defaultdict(Polygon), defaultdict(Polygon)
    for count in range(start, 10):
        split = split_cases(cases[:count], 0.2, 100, history)
        history, validated = split.history, {case.patient: case.region for case in split.validation}
        assert all(validated[patient].covers(region) for patient, region in held_out.items())
        for side, regions in ((split.train, trained), (split.validation, held_out)):
            for case in side:
                regions[case.patient] |= case.region
        assert all(trained[patient].intersection(region).area == 0 for patient, region in held_out.items())
    assert 0.1 < sum(region.area for region in held_out.values()) / sum(case.region.area for case in cases) < 0.4


def test_a_model_is_not_validated_on_what_it_was_trained_on(tmp_path):
    cases = make(tmp_path, 2)
    history = split_cases(cases[:1], 0, 100).history
    assert [case.patient for case in split_cases(cases, 0.2, 100, history).validation] == [cases[1].patient]
    assert "the check favours it" in split_cases(cases[:1], 0.2, 100, history).method


def test_validation_without_ducts_is_an_error(tmp_path):
    (case,) = make(tmp_path, 1)
    with pytest.raises(ManifestError, match="lies in the validation data"):
        split_cases([case, case.within(box(300, 300, 500, 500), "val")], 0.2, 100)
    with pytest.raises(ManifestError, match="none to spare"):
        split_cases([case.within(box(0, 0, 125, 125), "train")], 0.2, 100)
