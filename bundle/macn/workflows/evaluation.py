"""Scoring a model on labelled slides."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from macn import distributed
from macn.annotations import DUCT, Annotations
from macn.data import Case, data_fingerprint, labels_fingerprint, load_cases
from macn.errors import ConfigError, ManifestError, OutputError
from macn.files import write_json
from macn.inference import SlideInferer
from macn.manifests import normal_split, read_manifest
from macn.model import Model
from macn.results import Books
from macn.scoring.cases import CaseScore, score_case
from macn.scoring.models import describe_counts, pooled_result, score_model
from macn.slides import fingerprint
from macn.tracking.runs import record_evaluation
from macn.workflows.models import open_for_inference, open_model
from macn.workflows.slide_result import SlideAnalyser

log = logging.getLogger(__name__)

FORMAT_VERSION = 2


def evaluate(
    manifest: str | Path,
    model: str | Path,
    split: str | None = None,
    *,
    results: str | Path | None = None,
    label_map: Mapping[str, str] | None = None,
    threshold: float | None = None,
    output_dir: str | Path | None = None,
    device: object = None,
    mixed_precision: bool = True,
    runtime: str = "auto",
    shortcuts: bool = True,
) -> dict[str, Any]:
    """Score what `segment` would produce, and return the scores.

    The other keyword arguments are the keys of configs/evaluate.yaml.

    Args:
        split: train, val or test. By default the test rows; if there are none, the validation rows; else all.
        results: an output folder of `segment`. What it holds from this model and these settings is not computed again.
    """
    if results is not None and not Path(results).is_dir():
        raise ConfigError(f"{results}: no such folder. Give the output folder of `macn segment`.")
    opened = open_for_inference(model, threshold)
    inferer = SlideInferer(opened, device, mixed_precision, progress=True, runtime=runtime, shortcuts=shortcuts)
    label_map = trained_label_map(opened) if label_map is None else label_map
    cases = cases_to_score(manifest, opened, split, label_map)
    books = None if results is None else Books(Path(results))
    with distributed.joined(device):
        own_scores = [_score(case, inferer, books) for case in distributed.my_share(cases)]
        scores = pooled_result(distributed.gather(own_scores), opened)
        return conclude(scores, opened, cases, manifest, label_map, output_dir, model)


def _score(case: Case, inferer: SlideInferer, books: Books | None) -> CaseScore:
    """The stored outlines are the model's own, whatever a reviewer has made of them since."""
    identity = fingerprint(case.slide.path)
    folder = books and books.find(case.slide.path, identity)
    findings = folder and SlideAnalyser(inferer).stored_findings(case.slide, identity, folder)
    if not findings:
        return score_model(inferer, [case])[0]
    log.info("%s: scoring the stored outlines.", case.slide.path.name)
    # A model for a class of the user's own reports that class as its ducts.
    counted = Annotations(findings.shapes).renamed({DUCT: inferer.model.main_class}).shapes
    return score_case(case, list(inferer.model.all_rules), counted)


def trained_label_map(model: Model[Any]) -> Mapping[str, str]:
    """Labels are scored under the names that they were trained under."""
    return model.provenance.get("settings", {}).get("label_map", {})


def cases_to_score(
    manifest: str | Path | None, model: Model[Any], split: str | None, label_map: Mapping[str, str]
) -> list[Case]:
    if manifest is None:
        raise ConfigError("manifest: not set. Give a CSV file with the columns slide and annotations: --manifest FILE.")
    present = {row.split for row in read_manifest(manifest)}
    split = normal_split(split) if split else next((s for s in ("test", "val") if s in present), "train")
    if split not in present:
        raise ManifestError(f"{manifest}: has no {split} rows, only {', '.join(sorted(present))}. Choose with --split.")
    log.info("Scoring the %s rows.", split)
    return load_cases(manifest, model.classes, [split], label_map, [model.main_class])


def conclude(
    scores: Mapping[str, Any],
    model: Model[Any],
    cases: Sequence[Case],
    manifest: str | Path,
    label_map: Mapping[str, str],
    output_dir: str | Path | None,
    model_name: str | Path,
) -> dict[str, Any]:
    """The scores with what they are of. This also goes to `output_dir`, and to the model's run in MLflow."""
    result = {
        "format_version": FORMAT_VERSION,
        **scores,
        "split": cases[0].split,
        "data": data_fingerprint(cases),
        "labels": labels_fingerprint(cases),
        "model_sha256": model.sha256,
        "notices": model.notices,
    }
    if distributed.rank() == 0:
        log.info("%s.", describe_counts(result))
        source: dict[str, Any] = {
            "manifest": str(Path(manifest).resolve()),
            "split": cases[0].split,
            "label_map": dict(label_map),
        }
        if output_dir is not None:
            write_json(Path(str(output_dir)) / "evaluation.json", result)
        try:
            source["classes"] = cases[0].classes
            record_evaluation(result, source, _run_name(model_name), partial(open_model, model_name))
        except OutputError as error:
            log.warning("The scores are not in MLflow, so `macn compare` lacks them. %s", error)
    return result


def _run_name(model_name: str | Path) -> str:
    """As training would have named it: after the folder of a `model.pt`, and else after the file."""
    path = Path(str(model_name))
    return path.resolve().parent.name if path.name == "model.pt" else path.stem
