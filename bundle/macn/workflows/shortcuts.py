"""Finding out which quicker ways of running a network leave the model's answer as it is."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from macn.data import Case, PairDataset, PointSampler, Split
from macn.inference import SlideInferer
from macn.inference.quantization import quantize
from macn.networks import Model, Shortcuts
from macn.scoring.models import pooled_result, score_model

log = logging.getLogger(__name__)

# In the order of their checks. Not all hardware takes int8, so what comes before it has passed without it.
NAMES = ("tiles", "int8")
MAX_IOU_DROP = 0.005
_TILES_PX = (1024, 512)
_CALIBRATION_PAIRS = 48
_MIN_FOUND, _MIN_IOU = 5, 0.3


def can_be_checked(model: Model) -> bool:
    """A model that finds next to nothing has nothing to lose, and would pass every check."""
    scores = model.provenance.get("validation", {})
    return scores.get("object_found", 0) >= _MIN_FOUND and scores.get("pixel_iou", 0) >= _MIN_IOU


def check_shortcuts(model: Model, names: Collection[str], split: Split, device: Any = None) -> Shortcuts:
    """Try each shortcut on top of those that have passed, against the model without any."""
    model = replace(model, shortcuts=Shortcuts())
    exact, exact_missed = _score(SlideInferer(model, device), split.validation)
    exact_iou = _iou(exact)
    passed, checks = Shortcuts(), {}
    for name in (name for name in NAMES if name in names):
        tried, used = [], False
        for described, change in _candidates(name, model, split.train).items():
            try:
                trial = replace(passed, **change())
                inferer = SlideInferer(replace(model, shortcuts=trial), device, runtime="int8")
                result, missed = _score(inferer, split.validation)
            except Exception as error:  # Some encoders take one size only, or can't be traced. The model stands.
                log.warning("Shortcut %s: can't be run (%.100s).", described, error)
                continue
            iou, lost = _iou(result), len(missed - exact_missed)
            tried.append({"shortcut": described, "iou": iou, "lost": lost})
            used = iou >= exact_iou - MAX_IOU_DROP and not lost
            verdict = "used" if used else "not used"
            log.info("Shortcut %s: IoU %.3f against %.3f, %d lost: %s.", described, iou, exact_iou, lost, verdict)
            if used:
                passed = trial
                break
        checks[name] = {"used": used, "exact_iou": exact_iou, "exact_found": exact["object"]["found"], "tried": tried}
    return replace(passed, checks=checks)


def _candidates(name: str, model: Model, train: Sequence[Case]) -> dict[str, Callable[[], dict]]:
    """The forms of a shortcut, quickest first, each with what makes its fields of `Shortcuts`."""
    if name == "tiles":
        sides = (side - side % model.network.size_multiple for side in _TILES_PX)
        return {f"{side} px tiles": partial(dict, tile_px=side) for side in sides if side > model.tile_px}
    pairs = PairDataset(PointSampler(train), model.mpp, model.patch_px)
    return {name: lambda: {"int8": quantize(model, (pairs[i]["image"] for i in range(_CALIBRATION_PAIRS)))}}


def _score(inferer: SlideInferer, cases: Sequence[Case]) -> tuple[dict[str, Any], set[tuple[str, bytes]]]:
    """The scores, and which labelled objects were missed: a gain on one must not hide the loss of another."""
    scores = score_model(inferer, cases)
    missed = {(s.slide, mistake.outline.wkb) for s in scores for mistake in s.mistakes if mistake.confidence is None}
    return pooled_result(scores, inferer.model), missed


def _iou(result: dict[str, Any]) -> float:
    return round(result["pixel"]["iou"] or 0, 4)
