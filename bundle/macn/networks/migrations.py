"""Reading the content of a model file of an earlier format as that of today's."""

from collections.abc import Mapping
from typing import Any

from macn.annotations import TRACT, VEIN
from macn.classes import MIN_THRESHOLD, standard_names

_V1_MIN_AREA_UM2 = {TRACT: 2000, VEIN: 700}


def migrated(content: Mapping[str, Any]) -> Mapping[str, Any]:
    return _from_version_1(content) if content["format_version"] == 1 else content


def _from_version_1(content: Mapping[str, Any]) -> dict[str, Any]:
    """Version 1 had one threshold, for its first class, and counted every outline that was large enough."""
    first, *others = standard_names(content["classes"])
    limits = {first: (content["threshold"], content["min_area_um2"])}
    limits |= {name: (0.5, _V1_MIN_AREA_UM2.get(name, content["min_area_um2"])) for name in others}
    rules = {
        name: {"name": name, "threshold": threshold, "min_area_um2": min_area_um2, "min_tissue_share": 0, "rivals": ()}
        for name, (threshold, min_area_um2) in limits.items()
    }
    shortcuts = dict(content.get("shortcuts", {}))
    screen = shortcuts.pop("screen", None)
    return {
        **content,
        "format_version": 2,
        "passes": 1,
        "rules": rules,
        "first_stage": _screen_as_first_stage(screen, content["appearance"]) if screen else None,
        "look_above": {},
        "shortcuts": shortcuts,
    }


def _screen_as_first_stage(screen: Mapping[str, Any], appearance: list[list[float]]) -> dict[str, Any]:
    """A screen said where to look, and outlined nothing itself."""
    first, *others = standard_names(screen["classes"])
    look_above = {first: MIN_THRESHOLD, **dict.fromkeys(others, 0.3)}
    return {**_from_version_1(screen), "rules": {}, "look_above": look_above, "appearance": appearance}
