"""Reading checkpoints of an earlier format as those of today's."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from macn.classes import ClassRule, main_class, standard_names
from macn.engine.best_model import Validated
from macn.engine.stages import DETAIL
from macn.scoring.choosing import Standing


def migrated_checkpoint(saved: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 had one network, and chose its best epoch and its one threshold by the IoU."""
    if saved["format_version"] > 1:
        return saved
    identity, best = {**saved["identity"], "stages": 1}, None
    if "classes" in identity:
        identity["classes"] = standard_names(identity["classes"])
    if "epoch" in saved["best"]:
        scores, rules = saved["best"]["validation"], {}
        if "threshold" in scores and "classes" in identity:
            main = main_class(identity["classes"])
            rules[main] = ClassRule(main, scores["threshold"], min_area_um2=identity["min_area_um2"])
        standing = Standing([scores.get("object_f1", 0.0), scores.get("pixel_iou", 0.0)], {})
        best = asdict(Validated(saved["best"]["epoch"], saved["best"]["steps"], standing, scores, rules))
    return {
        **saved,
        "identity": identity,
        "best": {"start": None, "best": best, "latest": None},
        "trained": {DETAIL: saved["trained"]},
        "averaged": {DETAIL: saved["averaged"]},
    }
