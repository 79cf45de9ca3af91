"""Segmenting a cohort: every slide gets its turn, whatever happens to the others."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from macn import distributed
from macn.errors import BusyError, CohortError, ConfigError, MacnError, OutputError, SlideError
from macn.files import exclusive
from macn.inference import SlideInferer
from macn.manifests import Row, normal_split, read_manifest
from macn.results import Books, ResultFolder, books_lock, check_cohort_tables
from macn.results.books import without_folders
from macn.results.cohort import COHORT, users_columns
from macn.slides import UNREADABLE_FORMATS, fingerprint, slide_key
from macn.workflows.models import open_for_inference
from macn.workflows.publishing import publish_cohort
from macn.workflows.slide_result import Job, SlideAnalyser

log = logging.getLogger(__name__)

Sources = str | Path | Sequence[str | Path]


def segment(
    slides: Sources,
    model: str | Path,
    out: str | Path,
    mpp: float | None = None,
    *,
    threshold: float | None = None,
    formats: Sequence[str] = (),
    tracts: str | Path | None = None,
    label_map: Mapping[str, str] | None = None,
    stain: str = "auto",
    device: object = None,
    mixed_precision: bool = True,
    runtime: str = "auto",
    shortcuts: bool = True,
) -> list[Path]:
    """Segment slide files, folders of them or manifests, and return each slide's result folder.

    The keyword arguments are the keys of configs/inference.yaml, which docs/segmenting.md explains.

    Args:
        mpp: µm per pixel of the slides, for files that don't state it. A manifest's own `mpp` goes before it.

    Raises:
        CohortError: some slides failed. The others are finished, and `cohort.csv` gives the causes.
    """
    jobs = list_slides(slides, mpp, tracts)
    opened = open_for_inference(model, threshold)
    inferer = SlideInferer(opened, device, mixed_precision, progress=True, runtime=runtime, shortcuts=shortcuts)
    analyser = SlideAnalyser(inferer, formats, stain, label_map)
    with distributed.joined(device):
        return Cohort(jobs, analyser, out, model).run()


def report_labels(
    slides: Sources, out: str | Path, annotations: str | Path | None = None, mpp: float | None = None, **options: Any
) -> list[Path]:
    """Like `segment`, with label files in the place of a model. `options` are `formats`, `stain` and `label_map`."""
    return Cohort(list_slides(slides, mpp, annotations or True), SlideAnalyser(None, **options), out).run()


def list_slides(slides: Sources | None, mpp: float | None = None, labels: str | Path | bool | None = None) -> list[Job]:
    """Each slide once, in the order given.

    Args:
        labels: the label file of a single slide, or true for those that a folder or manifest pairs with its slides.
    """
    if not slides:
        raise ConfigError("slides: not set. Give a slide, a folder of slides or a manifest: --slides PATH.")
    jobs: dict[str, Job] = {}
    for path in _paths(slides):
        is_folder = path.is_dir() and path.suffix.lower() not in UNREADABLE_FORMATS
        listed = is_folder or path.suffix.lower() in (".csv", ".tsv", ".txt", ".json", ".xlsx")
        rows = read_manifest(path, with_labels=labels is True) if listed else []
        for job in [_job_of(row, mpp, bool(labels)) for row in rows] if listed else [Job(path, mpp)]:
            key = slide_key(job.path)
            jobs[key] = _joined(jobs[key], job) if key in jobs else job
    if not isinstance(labels, str | Path):
        return list(jobs.values())
    if len(jobs) != 1:
        raise ConfigError(f"{labels}: is the label file of one slide, not of {len(jobs)}. Pair them in a manifest.")
    return [replace(job, labels=Path(labels)) for job in jobs.values()]


class Cohort:
    """Under `torchrun`, the slides are shared out among the processes. `model` is the name of the analyser's."""

    def __init__(
        self, jobs: Sequence[Job], analyser: SlideAnalyser, output_dir: str | Path, model: str | Path | None = None
    ) -> None:
        self.jobs, self.analyser, self.out = jobs, analyser, Path(str(output_dir))
        self.books = Books(self.out)
        self.model = str(Path(model).absolute() if Path(model).exists() else model) if model else None

    def run(self) -> list[Path]:
        if len(self.jobs) == 1 and not self.out.exists():
            self._check_only_slide()
        with books_lock(self.out):
            check_cohort_tables(self.out)
        mine = distributed.my_share(list(enumerate(self.jobs, 1)))
        outcomes = {number: self._attempt(number, job, wait=False) for number, job in mine}
        # What another run was busy with is most likely finished by now.
        finished = [(number, outcomes[number] or self._attempt(number, job, wait=True)) for number, job in mine]
        everyones = [outcome for _, outcome in sorted(distributed.gather(finished), key=lambda pair: pair[0])]
        if distributed.rank() == 0:
            log.info("Wrote %s and %s.", self.out / COHORT, publish_cohort(self.out))
        # Nobody leaves before the table is written: torchrun ends all processes when one exits with an error.
        distributed.barrier()
        if failures := [outcome for outcome in everyones if isinstance(outcome, str)]:
            count = f"{len(failures)} of {len(self.jobs)} slides failed:\n" if len(self.jobs) > 1 else ""
            raise CohortError(count + "\n".join(failures))
        return [outcome for outcome in everyones if isinstance(outcome, Path)]

    def _check_only_slide(self) -> None:
        """A mistyped name must leave no folder behind."""
        try:
            fingerprint(self.jobs[0].path)
        except SlideError as error:
            raise CohortError(str(error)) from error

    def _attempt(self, number: int, job: Job, wait: bool) -> Path | str | None:
        """The slide's folder, or why it failed, or None if another process is at work on it."""
        folder = None
        try:
            # Only now, as the slide may have been still arriving when the run began.
            identity = fingerprint(job.path)
            folder = self.books.claim(job.path, identity, job.columns)
            with exclusive(folder.path, wait):
                log.info("%s: slide %d of %d.", job.path.name, number, len(self.jobs))
                had_work = self.analyser(job, identity, folder)
                self.books.record(folder, failure=None, model=self.model if had_work else None)
                _log_result(job, folder, had_work)
        except BusyError:
            log.info("%s: another run is at work on it; it comes last.", job.path.name)
            return None
        except Exception as error:  # Whatever one slide raises, the night's other slides must still be done.
            return self._failed(job, folder, error)
        return folder.path

    def _failed(self, job: Job, folder: ResultFolder | None, error: Exception) -> str:
        message = str(error) if isinstance(error, MacnError) else f"{job.path}: {error!r}"
        if len(self.jobs) > 1:
            log.warning("%s: failed; going on.", job.path.name, exc_info=not isinstance(error, MacnError))
        # On a full disk this fails too, and the message says why.
        with suppress(OutputError):
            folder = folder or self.books.claim(job.path, None, job.columns)
            self.books.record(folder, without_folders(message, job.path, job.labels, folder.path))
        return message


def _counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def _log_result(job: Job, folder: ResultFolder, had_work: bool) -> None:
    summary = folder.summary or {}
    measured = summary["measurements"]
    counts = _counted(measured["ducts"], "duct")
    if measured["tracts"] is not None:
        counts += f" and {_counted(measured['tracts'], 'portal tract')}"
    if measured["sections"] > 1:
        counts += f" in section {measured['section']} of {measured['sections']}"
    state = "" if had_work else " (already finished)"
    if signed := summary["sign_off"]:
        state = f" (signed off by {signed['who']}, so left as it is)"
    log.info("%s: %s%s. The report is %s", job.path.name, counts, state, folder.path / "report.html")
    for notice in summary["notices"]:
        log.warning("  %s", notice)


def _job_of(row: Row, mpp: float | None, with_labels: bool) -> Job:
    labels = row.annotations if with_labels else None
    return Job(row.slide, row.mpp or mpp, labels, row.stain, users_columns(row.columns))


def _joined(first: Job, again: Job) -> Job:
    """A slide that is listed twice. What either listing says of it is kept, and a held-out slide stays held out."""
    columns = {**again.columns, **{name: value for name, value in first.columns.items() if value}}
    if again.columns.get("split") and normal_split(again.columns["split"]) == "test":
        columns["split"] = again.columns["split"]
    return Job(first.path, first.mpp or again.mpp, first.labels or again.labels, first.stain or again.stain, columns)


def _paths(slides: Sources) -> list[Path]:
    return [Path(str(item)) for item in (slides if isinstance(slides, list | tuple) else [slides])]
