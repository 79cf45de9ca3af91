"""Scoring a model on labelled slides."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from monai.engines import SupervisedEvaluator

from macn import distributed
from macn.data import Case, data_fingerprint, labels_fingerprint, load_cases
from macn.engine import PooledScores
from macn.engine.best_model import describe_counts
from macn.engine.runs import record_evaluation
from macn.errors import ConfigError, ManifestError, OutputError
from macn.files import write_json
from macn.manifests import normal_split, read_manifest
from macn.networks import Model
from macn.workflows import bundle

log = logging.getLogger(__name__)

FORMAT_VERSION = 2


def evaluate(manifest: str | Path, model: str | Path, split: str | None = None, **settings: Any) -> dict[str, Any]:
    """Score what `segment` would produce, and return the scores.

    Args:
        split: train, val or test. By default the test rows; if there are none, the validation rows; else all.
        settings: keys of configs/evaluate.yaml.
    """
    overrides = {**settings, "manifest": Path(manifest), "model": Path(model), "split": split}
    return bundle.run([bundle.CONFIGS / "evaluate.yaml"], overrides)


def trained_label_map(model: Model) -> Mapping[str, str]:
    """Labels are scored under the names that they were trained under."""
    return model.provenance.get("settings", {}).get("label_map", {})


def cases_to_score(
    manifest: str | Path | None, model: Model, split: str | None, label_map: Mapping[str, str]
) -> list[Case]:
    if manifest is None:
        raise ConfigError("manifest: not set. Give a CSV file with the columns slide and annotations: --manifest FILE.")
    present = {row.split for row in read_manifest(manifest)}
    split = normal_split(split) if split else next((s for s in ("test", "val") if s in present), "train")
    if split not in present:
        raise ManifestError(f"{manifest}: has no {split} rows, only {', '.join(sorted(present))}. Choose with --split.")
    log.info("Scoring the %s rows.", split)
    return load_cases(manifest, model.classes, [split], label_map, [model.main_class])


def score(
    evaluator: SupervisedEvaluator,
    scores: PooledScores,
    cases: Sequence[Case],
    manifest: str | Path,
    label_map: Mapping[str, str],
    output_dir: str | Path | None,
    model_name: str | Path,
) -> dict[str, Any]:
    """Run the evaluator. The result also goes to `output_dir`, and to the model's run in MLflow."""
    evaluator.run()
    result = {
        "format_version": FORMAT_VERSION,
        **scores.result,
        "split": cases[0].split,
        "data": data_fingerprint(cases),
        "labels": labels_fingerprint(cases),
        "model_sha256": scores.model.sha256,
        "notices": scores.model.notices,
    }
    if distributed.rank() == 0:
        log.info("%s.", describe_counts(result))
        source = {"manifest": str(Path(manifest).resolve()), "split": cases[0].split, "label_map": dict(label_map)}
        if output_dir is not None:
            write_json(Path(str(output_dir)) / "evaluation.json", result)
        try:
            record_evaluation(result, {**source, "classes": cases[0].classes}, scores.model, _run_name(model_name))
        except OutputError as error:
            log.warning("The scores are not in MLflow, so `macn compare` lacks them. %s", error)
    return result


def _run_name(model_name: str | Path) -> str:
    """As training would have named it: after the folder of a `model.pt`, and else after the file."""
    path = Path(str(model_name))
    return path.resolve().parent.name if path.name == "model.pt" else path.stem
