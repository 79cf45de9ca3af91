"""Fine-tuning on the cases of a cohort that are signed off, and redoing the others if that gave a better model."""

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

from macn.errors import ConfigError, ManifestError
from macn.files import exclusive
from macn.results import CorrectionStore
from macn.results.books import MODELS
from macn.results.cohort import REVIEWED_LABELS, CohortCase, read_cohort
from macn.results.folder import FINDINGS
from macn.workflows.labelling import ServedModel
from macn.workflows.review import Review
from macn.workflows.segmentation import Cohort
from macn.workflows.slide_result import Job, SlideAnalyser

log = logging.getLogger(__name__)

_TRAINING = {"epochs": 1, "steps_per_epoch": 200, "pairs_per_slide": 500, "tract_pairs_per_slide": 250}


def learn(results: str | Path, model: str | Path | None = None, **settings: Any) -> dict[str, Any]:
    """Return the scores before and after on held-out tissue, and whether the new model was taken.

    Args:
        model: the one to start from. By default, the one that last segmented a case of the cohort.
        settings: keys of configs/train.yaml.
    """
    out = Path(results).absolute()
    cases = [case for case in read_cohort(out) if (case.folder.path / FINDINGS).exists() and not case.entry.is_replaced]
    signed = [case for case in cases if CorrectionStore(case.folder).load().sign_off]
    if not signed:
        raise ManifestError(f"{out}: no case is signed off yet. Sign one off in `macn review`, and then learn.")
    start = str(model or latest_model(cases) or "")
    if not start:
        raise ConfigError(f"{out}: it is not known which model made these results. Give it with --model.")
    with exclusive(out / MODELS):
        served = ServedModel(start, out / MODELS)
        log.info("Learning from %d signed-off cases.", len(signed))
        outcome = served.fine_tune([_labelled(case) for case in signed], **{**_TRAINING, **settings})
        if outcome["served"]:
            _redo([case for case in cases if case not in signed], served, out)
    return outcome


def latest_model(cases: list[CohortCase]) -> str | None:
    by_model = [case for case in cases if case.entry.model and case.summary]
    return max(by_model, key=lambda case: case.summary["finished"]).entry.model if by_model else None


def _labelled(case: CohortCase) -> dict[str, Any]:
    review = Review(case.folder)
    review.publish(with_cohort=False)
    said = {name: case.entry.columns.get(name) for name in ("patient", "split")}
    return {"image": review.slide.path, "label": case.folder.path / REVIEWED_LABELS, "mpp": review.slide.mpp, **said}


def _redo(cases: list[CohortCase], served: ServedModel, out: Path) -> None:
    """Each with the scale, stain and formats that it had. A case with a label file of its own is left alone."""
    by_formats: dict[tuple[str, ...], list[Job]] = defaultdict(list)
    for case in cases:
        summary = case.summary
        if summary and summary["model"] and not summary["labels"] and case.entry.slide_path:
            mpp = summary["slide"]["mpp"] if summary["slide"]["mpp_source"] == "given" else None
            job = Job(Path(case.entry.slide_path), mpp, stain=summary["settings"]["stain"])
            by_formats[tuple(summary["settings"]["formats"])].append(job)
    for formats, jobs in by_formats.items():
        log.info("Redoing %d cases that are not signed off.", len(jobs))
        Cohort(jobs, SlideAnalyser(served.inferer(), formats), out, served.path()).run()
