from types import SimpleNamespace

import numpy as np
from shapely import Point
from torch.utils.data import default_collate

from macn.data import PairDataset, PointSampler, RandomStructures, RandomView, load_cases
from macn.engine import HardNegatives
from tests.tiny import DarkIsDuct, dark_model, disc, labelled, painted


def test_a_look_alike_is_found_in_turned_patches_and_visited_again(tmp_path):
    slide = painted(tmp_path / "a.tiff", disc((300, 500), 350, 100, 10) | disc((300, 500), 310, 120, 10))
    cases = load_cases([labelled(slide, duct=[Point(310, 120).buffer(10)])], ["Bile duct"], ["train"])
    pairs, hard = (
        PairDataset(PointSampler(cases, 1, 0, 0), 1.0, 128, view=RandomView(True, 1.2)),
        HardNegatives(dark_model(), 1.0),
    )
    batch = default_collate([pairs[i] for i in range(8)])
    output = {"pred": {"detail": DarkIsDuct().segment(batch["image"][:, :3], None)}}
    hard._note(SimpleNamespace(state=SimpleNamespace(batch={"detail": batch}, output=output)))
    ((case, x, y),) = hard.places
    assert case == 0 and np.hypot(x - 350, y - 100) < 10
    again = pairs[99, hard.draw(np.random.default_rng(0))]
    assert np.hypot(*(again["to_slide"] @ (64, 64, 1) - (350, 100))) < 85


def test_false_alarms_in_drawn_patches_are_not_remembered(tmp_path):
    slide = painted(tmp_path / "a.tiff", disc((300, 500), 350, 100, 10) | disc((300, 500), 310, 120, 10))
    cases = load_cases([labelled(slide, duct=[Point(310, 120).buffer(10)])], ["Bile duct"], ["train"])
    pairs = PairDataset(PointSampler(cases, 1, 0, 0), 1.0, 128, structures=RandomStructures(infiltrate=1))
    batch, hard = default_collate([pairs[i] for i in range(8)]), HardNegatives(dark_model(), 1.0)
    output = {"pred": {"detail": DarkIsDuct().segment(batch["image"][:, :3], None)}}
    hard._note(SimpleNamespace(state=SimpleNamespace(batch={"detail": batch}, output=output)))
    assert not hard.places and not pairs[0, (0, 350, 100)]["drawn"]
