"""Finding out which quicker ways of running a network leave the model's answer as it is."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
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
MAX_IOU_DROP = 0.02
_TILES_PX = (1024, 512)
_CALIBRATION_PAIRS = 48
_MIN_FOUND, _MIN_IOU = 5, 0.3


@dataclass(frozen=True)
class _Outcome:
    """What a model makes of the validation data.

    Attributes:
        missed: the slide and outline of each labelled object that was not found.
        false: how many false objects each class has.
    """

    iou: float
    found: int
    missed: set[tuple[str, bytes]]
    false: Counter[str]


def why_not_checkable(model: Model, split: Split) -> str | None:
    """None if a check on this split's validation data would mean something."""
    if {case.patient for case in split.validation} & {case.patient for case in split.train}:
        return "the validation tissue is of patients that it was trained on"
    scores = model.provenance.get("validation", {})
    # A model that finds next to nothing has nothing to lose, and would pass every check.
    if scores.get("object_found", 0) < _MIN_FOUND or scores.get("pixel_iou", 0) < _MIN_IOU:
        return "validation found too little"
    return None


def check_shortcuts(model: Model, names: Collection[str], split: Split, device: Any = None) -> Shortcuts:
    """Try each shortcut on top of those that have passed, against the model without any."""
    model = replace(model, shortcuts=Shortcuts())
    exact = _outcome(SlideInferer(model, device), split.validation)
    passed, checks = Shortcuts(), {}
    for name in (name for name in NAMES if name in names):
        tried, used = [], False
        for described, change in _candidates(name, model, split.train).items():
            try:
                trial = replace(passed, **change())
                inferer = SlideInferer(replace(model, shortcuts=trial), device, runtime="int8")
                quick = _outcome(inferer, split.validation)
            except Exception as error:  # Some encoders take one size only, or can't be traced. The model stands.
                log.warning("Shortcut %s: can't be run (%.100s).", described, error)
                continue
            # A gain on one object or class must not hide a loss on another.
            lost, more_false = len(quick.missed - exact.missed), (quick.false - exact.false).total()
            used = not lost and not more_false and quick.iou >= exact.iou - MAX_IOU_DROP
            tried.append({"shortcut": described, "iou": quick.iou, "lost": lost, "more_false": more_false})
            figures = f"{lost} objects lost, {more_false} more false, IoU {quick.iou:.3f} against {exact.iou:.3f}"
            log.info("Shortcut %s: %s. It is %s.", described, figures, "used" if used else "not used")
            if used:
                passed = trial
                break
        checks[name] = {"used": used, "exact_iou": exact.iou, "exact_found": exact.found, "tried": tried}
    return replace(passed, checks=checks)


def _candidates(name: str, model: Model, train: Sequence[Case]) -> dict[str, Callable[[], dict]]:
    """The forms of a shortcut, quickest first, each with what makes its fields of `Shortcuts`."""
    if name == "tiles":
        sides = (side - side % model.network.size_multiple for side in _TILES_PX)
        return {f"{side} px tiles": partial(dict, tile_px=side) for side in sides if side > model.tile_px}
    pairs = PairDataset(PointSampler(train), model.mpp, model.patch_px)
    return {name: lambda: {"int8": quantize(model, (pairs[i]["image"] for i in range(_CALIBRATION_PAIRS)))}}


def _outcome(inferer: SlideInferer, cases: Sequence[Case]) -> _Outcome:
    scores = score_model(inferer, cases)
    pooled = pooled_result(scores, inferer.model)
    mistakes = [(score.slide, mistake) for score in scores for mistake in score.mistakes]
    return _Outcome(
        iou=round(pooled["pixel"]["iou"] or 0, 4),
        found=pooled["object"]["found"],
        missed={(slide, mistake.outline.wkb) for slide, mistake in mistakes if not mistake.is_false},
        false=Counter(mistake.name for _, mistake in mistakes if mistake.is_false),
    )
