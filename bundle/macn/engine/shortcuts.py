"""Finding out which quicker ways of running a model leave its answer as it is."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from macn.data import Case, PairDataset, PointSampler, Split
from macn.engine.evaluation import CaseInferer, count_case, predicted_objects
from macn.inference import SlideInferer
from macn.inference.quantization import quantize
from macn.metrics import found_among, pool
from macn.networks import Model, Shortcuts

log = logging.getLogger(__name__)

# In the order of their checks. Not all hardware takes int8, so what comes before it has passed without it.
NAMES = ("tiles", "screen", "int8")
MAX_IOU_DROP = 0.005
_TILES_PX = (1024, 512)
_CALIBRATION_PAIRS = 48
_MIN_FOUND, _MIN_IOU = 5, 0.3


def can_be_checked(model: Model) -> bool:
    """A model that finds next to nothing has nothing to lose, and would pass every check."""
    scores = model.provenance.get("validation", {})
    return scores.get("object_found", 0) >= _MIN_FOUND and scores.get("pixel_iou", 0) >= _MIN_IOU


def check_shortcuts(
    model: Model, names: Collection[str], split: Split, screen: Model | None = None, device: Any = None
) -> Shortcuts:
    """Try each shortcut on top of those that have passed, against the model without any, on whole-slide tiles."""
    # With no appearance no slide is unfamiliar, so the screen is always put to the test.
    model = replace(model, appearance=[], shortcuts=Shortcuts())
    exact_iou, exact_found = _score(SlideInferer(model, device), split.validation)
    passed, checks = Shortcuts(), {}
    for name in (name for name in NAMES if name in names):
        tried, used = [], False
        for described, change in _candidates(name, model, split.train, screen).items():
            try:
                trial = replace(passed, **change())
                inferer = SlideInferer(replace(model, shortcuts=trial), device, runtime="int8")
                iou, found = _score(inferer, split.validation)
            except Exception as error:  # Some encoders take one size only, or can't be traced. The model stands.
                log.warning("Shortcut %s: can't be run (%.100s).", described, error)
                continue
            lost = len(exact_found - found)
            tried.append({"shortcut": described, "iou": iou, "lost": lost})
            used = iou >= exact_iou - MAX_IOU_DROP and not lost
            verdict = "used" if used else "not used"
            log.info("Shortcut %s: IoU %.3f against %.3f, %d lost: %s.", described, iou, exact_iou, lost, verdict)
            if used:
                passed = trial
                break
        checks[name] = {"used": used, "exact_iou": exact_iou, "exact_found": len(exact_found), "tried": tried}
    return replace(passed, checks=checks)


def _candidates(name: str, model: Model, train: Sequence[Case], screen: Model | None) -> dict[str, Callable[[], dict]]:
    """The forms of a shortcut, quickest first, each with what makes its fields of `Shortcuts`."""
    if name == "tiles":
        sides = (side - side % model.network.size_multiple for side in _TILES_PX)
        return {f"{side} px tiles": partial(dict, tile_px=side) for side in sides if side > model.tile_px}
    if name == "screen":
        return {name: partial(dict, screen=screen)} if screen else {}
    pairs = PairDataset(PointSampler(train), model.mpp, model.patch_px)
    return {name: lambda: {"int8": quantize(model, (pairs[i]["image"] for i in range(_CALIBRATION_PAIRS)))}}


def _score(inferer: SlideInferer, cases: Sequence[Case]) -> tuple[float, set[tuple[int, int]]]:
    """The IoU, and which labelled objects were found: a gain on one must not hide the loss of another."""
    counts, found = [], set()
    for number, case in enumerate(cases):
        (probabilities,) = CaseInferer(inferer)([case])
        predictions = predicted_objects(probabilities, inferer.model)
        probabilities.close()
        counts += count_case(case, predictions)
        found |= {(number, index) for index in found_among(case.inside(case.objects[0]), predictions.geometries)}
    return round(pool(counts).scores()["pixel"]["iou"] or 0, 4), found
