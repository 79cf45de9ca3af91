"""How far a pooled IoU would move with other test slides and other seeds."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

_RESAMPLES = 2000
_ENOUGH_PATIENTS = 5


def resampled_iou(results: Sequence[Mapping[str, Any]]) -> np.ndarray:
    """The mean IoU of one method's seeds, on each resample of the test data and of the seeds.

    Evaluations of the same data get the same resamples, so differences between methods are paired.
    """
    areas = np.stack([_unit_areas(result) for result in results])
    seeds, units, _ = areas.shape
    draws = np.random.default_rng(0).multinomial(units, np.full(units, 1 / units), _RESAMPLES)
    both, predicted, labelled = np.einsum("ru,suk->ksr", draws, areas)
    iou = both / np.maximum(predicted + labelled - both, 1e-9)
    chosen = np.random.default_rng(1).integers(seeds, size=iou.shape)
    return np.take_along_axis(iou, chosen, 0).mean(0)


def interval(samples: np.ndarray) -> list[float]:
    """The middle 95%."""
    return np.percentile(samples, [2.5, 97.5]).tolist()


def resampling_unit(result: Mapping[str, Any]) -> str:
    """Patients are the independent unit. With too few of them, regions stand in, and intervals are too narrow."""
    return "patient" if len({slide["patient"] for slide in result["slides"]}) >= _ENOUGH_PATIENTS else "region"


def _unit_areas(result: Mapping[str, Any]) -> np.ndarray:
    by_patient = resampling_unit(result) == "patient"
    units: dict[Any, np.ndarray] = {}
    for number, slide in enumerate(result["slides"]):
        for index, region in enumerate(slide["regions"]):
            key = slide["patient"] if by_patient else (number, index)
            areas = np.array([region[name] for name in ("overlap_um2", "predicted_um2", "labelled_um2")])
            units[key] = units.get(key, 0) + areas
    return np.stack(list(units.values()))
