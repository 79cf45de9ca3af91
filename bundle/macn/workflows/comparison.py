"""Ranking trained runs by their scores on one data set."""

import json
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from macn.classes import main_class
from macn.data import data_fingerprint, load_cases
from macn.errors import ConfigError, MacnError
from macn.figures.comparison import Scored, draw_intervals, draw_predictions
from macn.files import atomic, write_csv, write_json
from macn.inference.runtimes import choose_runtime, seconds_a_tile
from macn.machine import best_device
from macn.metrics.bootstrap import interval, resampled_iou, resampling_unit
from macn.model import Model
from macn.scoring.cases import flat_scores
from macn.tracking import runs as tracked
from macn.tracking import store

log = logging.getLogger(__name__)

FORMAT_VERSION = 1


def compare(
    runs: Sequence[str] = (),
    experiment: str | None = None,
    manifest: str | Path | None = None,
    out: str | Path | None = None,
    register: str | None = None,
) -> dict[str, Any]:
    """Rank evaluated runs by IoU. Runs that differ only in their seed share a row.

    Args:
        runs: names or ids in MLflow. By default, all evaluated runs (of `experiment`, if it is given).
        manifest: use the scores on this manifest, not each run's latest.
        out: a folder for the table and pictures.
        register: NAME@ALIAS, under which the one chosen run goes into MLflow's model registry.
    """
    found = tracked.scored_runs(runs, experiment)
    scores = _on_the_same_data(found, manifest, skip_others=not runs)
    methods = _by_method([run for run in found if run.id in scores])
    if register is not None:
        _register(list(scores), register)
    models = {name: tracked.model_of(seeds[0].id) for name, seeds in methods.items()}
    samples = {name: resampled_iou([scores[run.id] for run in seeds]) for name, seeds in methods.items()}
    rows = [_row(name, seeds, scores, models[name]) for name, seeds in methods.items()]
    rows.sort(key=lambda row: -row["pixel_iou"])
    for row in rows:
        row["iou_interval"] = interval(samples[row["method"]])
        row["behind_best_interval"] = interval(samples[rows[0]["method"]] - samples[row["method"]])
    first = next(iter(scores.values()))
    result = {"format_version": FORMAT_VERSION, "data": first["data"], "unit": resampling_unit(first), "rows": rows}
    if out is not None:
        # A tracking server is not told where the manifest is.
        source = {**first["source"], "manifest": manifest or first["source"]["manifest"]}
        shown = {row["method"]: Scored(models[row["method"]], scores[row["runs"][0]]) for row in rows}
        _write(Path(out), result, source, shown)
    return result


def _on_the_same_data(
    runs: Sequence[tracked.ScoredRun], manifest: str | Path | None, skip_others: bool
) -> dict[str, dict[str, Any]]:
    wanted, scores = manifest and store.shown(Path(manifest).resolve()), {}
    for run in runs:
        if fitting := [result for result in run.evaluations if wanted in (None, result["source"]["manifest"])]:
            scores[run.id] = fitting[-1]
        elif not skip_others:
            raise ConfigError(f"The run '{run.name}' has no scores on {manifest}. Run `macn evaluate` on it first.")
    if not scores:
        raise ConfigError(f"No run has scores on {manifest}. Run `macn evaluate` on it first.")
    groups = defaultdict(list)
    for run in runs:
        if result := scores.get(run.id):
            groups[result["data"]].append((run.name, f"{result['source']['manifest']}, {result['split']} rows"))
    # A model of fewer classes has another fingerprint for the same labels, so only like is held against like.
    labels = {(tuple(result["source"]["classes"]), result["labels"]) for result in scores.values() if result["labels"]}
    labels_differ = len(labels) > len(dict(labels))
    label_maps = {json.dumps(result["source"]["label_map"], sort_keys=True) for result in scores.values()}
    if len(label_maps) > 1 and (len(groups) > 1 or labels_differ):
        raise ConfigError(
            f"These runs read the labels under different names: {' and '.join(sorted(label_maps))}. "
            "Run `macn evaluate` on each with the same `--set label_map=...`."
        )
    if len(groups) == 1 and labels_differ:
        raise ConfigError(
            "The labels changed between the evaluations of these runs. Run `macn evaluate` on them again."
        )
    if len(groups) > 1:
        listed = [f"\n  {group[0][1]} (data {data[:8]}): {', '.join(dict(group))}" for data, group in groups.items()]
        raise ConfigError(
            f"These runs were scored on different data, so they can't be ranked:{''.join(listed)}\n"
            "Choose with --manifest, --experiment or run names, or evaluate them all on one manifest."
        )
    return scores


def _by_method(runs: Sequence[tracked.ScoredRun]) -> dict[str, list[tracked.ScoredRun]]:
    groups = defaultdict(list)
    for run in runs:
        groups[run.method].append(run)
    uses = Counter(seeds[0].name for seeds in groups.values())
    return {
        seeds[0].name + (f" {seeds[0].id[:8]}" if uses[seeds[0].name] > 1 else ""): seeds for seeds in groups.values()
    }


def _register(run_ids: Sequence[str], target: str) -> None:
    name, _, alias = target.removeprefix("models:/").partition("@")
    if not name or not alias:
        raise ConfigError(f"--register {target}: write it as NAME@ALIAS, such as ducts@champion.")
    if len(run_ids) > 1:
        raise ConfigError(f"--register takes one run, not {len(run_ids)}. Name one of these: {', '.join(run_ids)}.")
    tracked.register(run_ids[0], name, alias)


def _row(name: str, seeds: Sequence[tracked.ScoredRun], scores: dict[str, Any], model: Model) -> dict[str, Any]:
    flat = [flat_scores(scores[run.id]) for run in seeds]
    keys = dict.fromkeys(key for values in flat for key in values)
    return {
        "method": name,
        "runs": [run.id for run in seeds],
        "pixel_iou": 0.0,
        "classes": list(scores[seeds[0].id]["classes"]),
        **{key: float(np.mean([values[key] for values in flat if key in values])) for key in keys},
        "parameters": model.parameter_count,
        "mm2_per_second": _speed(model),
    }


def _speed(model: Model) -> float:
    """The network alone on one tile, timed here and now: the runs may have been scored on different machines."""
    runtime = choose_runtime(model, best_device(), mixed_precision=True, name="torch")
    seconds = seconds_a_tile(runtime, model.tile_px, model.patch_px, time.perf_counter)
    core_mm = (model.tile_px - 2 * model.halo_px) * model.mpp / 1000
    return core_mm**2 / seconds / model.passes


def _write(out: Path, result: dict[str, Any], source: dict[str, Any], models: dict[str, Scored]) -> None:
    write_json(out / "comparison.json", result)
    table = [
        {key: value for key, value in row.items() if not isinstance(value, list)}
        | {"seeds": len(row["runs"]), "iou_low": row["iou_interval"][0], "iou_high": row["iou_interval"][1]}
        for row in result["rows"]
    ]
    write_csv(out / "comparison.csv", list(dict.fromkeys(key for row in table for key in row)), table)
    figures = {"comparison-iou.png": draw_intervals(result["rows"])}
    try:
        cases = load_cases(
            source["manifest"],
            source["classes"],
            [source["split"]],
            source["label_map"],
            [main_class(source["classes"])],
        )
        if data_fingerprint(cases) != result["data"]:
            raise ConfigError(f"{source['manifest']}: has changed since the runs were scored.")
        figures["comparison-predictions.png"] = draw_predictions(cases, models)
    except MacnError as error:
        log.warning("No side-by-side predictions: %s", error)
    for name, figure in figures.items():
        with atomic(out / name) as scratch:
            figure.savefig(scratch, dpi=110)
    log.info("Wrote the table and pictures to %s.", out)
