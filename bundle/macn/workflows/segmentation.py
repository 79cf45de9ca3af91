"""Segmenting a cohort: every slide gets its turn, whatever happens to the others."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from macn import distributed
from macn.data.manifest import read_manifest
from macn.errors import CohortError, ConfigError, MacnError, SlideError
from macn.results import ResultFolder, assign_folders, check_cohort_tables, write_cohort_tables
from macn.slides import fingerprint, open_slide, slide_key
from macn.workflows import bundle
from macn.workflows.slide_result import SlideAnalyser

log = logging.getLogger(__name__)

Sources = str | Path | Sequence[str | Path]


def segment(
    slides: Sources, model: str | Path, out: str | Path, mpp: float | None = None, **settings: Any
) -> list[Path]:
    """Segment slide files, folders of them or manifests, and return each slide's result folder.

    Args:
        mpp: µm per pixel of the slides, for files that don't state it. A manifest's own `mpp` goes before it.
        settings: keys of configs/inference.yaml.

    Raises:
        CohortError: some slides failed. The others are finished, and `cohort.csv` gives the causes.
    """
    overrides = {"slides": _paths(slides), "model": Path(model), "output_dir": Path(out), "mpp": mpp}
    return bundle.run([bundle.CONFIGS / "inference.yaml"], {**settings, **overrides})


def report_labels(
    slides: Sources, out: str | Path, annotations: str | Path | None = None, mpp: float | None = None, **options: Any
) -> list[Path]:
    """Like `segment`, with label files in the place of a model. `options` are `formats`, `stain` and `label_map`."""
    return Cohort(list_slides(slides, mpp, annotations or True), SlideAnalyser(None, **options), out).run()


@dataclass(frozen=True)
class Job:
    path: Path
    mpp: float | None
    labels: Path | None = None
    patient: str | None = None


def list_slides(slides: Sources | None, mpp: float | None = None, labels: str | Path | bool | None = None) -> list[Job]:
    """Each slide once, in the order given.

    Args:
        labels: the label file of a single slide, or true for those that a folder or manifest pairs with its slides.
    """
    if not slides:
        raise ConfigError("slides: not set. Give a slide, a folder of slides or a manifest: --slides PATH.")
    jobs: dict[str, Job] = {}
    for path in _paths(slides):
        listed = path.is_dir() or path.suffix.lower() in (".csv", ".tsv", ".txt", ".json", ".xlsx")
        rows = read_manifest(path) if listed else []
        found = [Job(row.slide, row.mpp or mpp, row.annotations if labels else None, row.patient) for row in rows]
        for job in found if listed else [Job(path, mpp)]:
            jobs.setdefault(slide_key(job.path), job)
    if not isinstance(labels, str | Path):
        return list(jobs.values())
    if len(jobs) != 1:
        raise ConfigError(f"{labels}: is the label file of one slide, not of {len(jobs)}. Pair them in a manifest.")
    return [replace(job, labels=Path(labels)) for job in jobs.values()]


class Cohort:
    """Under `torchrun`, the slides are shared out among the processes."""

    def __init__(self, jobs: Sequence[Job], analyser: SlideAnalyser, output_dir: str | Path) -> None:
        self.jobs, self.analyser, self.out = jobs, analyser, Path(str(output_dir))

    def run(self) -> list[Path]:
        check_cohort_tables(self.out)
        readable, missing = [], []
        for job in self.jobs:
            try:
                readable.append((job, fingerprint(job.path)))
            except SlideError as error:
                missing.append({"slide": job.path.name, "folder": None, "error": str(error)})
        folders = assign_folders(self.out, [(job.path, identity) for job, identity in readable])
        mine = distributed.my_share(list(zip(readable, folders, strict=True)))
        outcomes = [self._attempt(job, identity, folder) for (job, identity), folder in mine]
        failures = missing + distributed.gather([outcome for outcome in outcomes if outcome])
        if distributed.rank() == 0 and (self.out.is_dir() or len(self.jobs) > 1):
            self.out.mkdir(parents=True, exist_ok=True)
            log.info("Wrote %s.", write_cohort_tables(self.out, failures))
        # Nobody leaves before the table is written: torchrun ends all processes when one exits with an error.
        distributed.barrier()
        if failures:
            count = f"{len(failures)} of {len(self.jobs)} slides failed:\n" if len(self.jobs) > 1 else ""
            raise CohortError(count + "\n".join(str(failure["error"]) for failure in failures))
        return [folder.path for folder in folders]

    def _attempt(self, job: Job, identity: str, folder: ResultFolder) -> dict[str, Any] | None:
        try:
            worked = self.analyser(open_slide(job.path, job.mpp), identity, folder, job.labels, job.patient)
        except Exception as error:  # Whatever one slide raises, the night's other slides must still be done.
            message = str(error) if isinstance(error, MacnError) else f"{job.path}: {error!r}"
            if len(self.jobs) > 1:
                log.warning("%s: failed; going on.", job.path.name, exc_info=not isinstance(error, MacnError))
            return {"slide": job.path.name, "folder": folder.path.name, "error": message}
        summary = folder.summary or {}
        state = "" if worked else " (already finished)"
        measured = summary["measurements"]
        tracts = "" if measured["tracts"] is None else f" and {measured['tracts']} portal tracts"
        log.info("%s: %d ducts%s, in %s%s.", job.path.name, measured["ducts"], tracts, folder.path, state)
        for notice in summary["notices"]:
            log.warning("  %s", notice)
        return None


def _paths(slides: Sources) -> list[Path]:
    return [Path(str(item)) for item in (slides if isinstance(slides, list | tuple) else [slides])]
