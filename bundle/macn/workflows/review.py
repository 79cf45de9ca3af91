"""A reader's work on one slide's result."""

import getpass
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from macn.analysis.assessment import Assessment, assess
from macn.analysis.corrections import Correction, Reading
from macn.analysis.cut_tracts import is_cut
from macn.analysis.edits import Editor
from macn.analysis.findings import Findings
from macn.analysis.labels import from_label_file, looks_like_a_selection
from macn.analysis.pieces import SectionChoice
from macn.annotations import REGION, UNCLASSIFIED
from macn.errors import AnnotationError, ConfigError, ConflictError, OutputError, SlideError
from macn.files import exclusive
from macn.manifests import outside, read_slide_annotations
from macn.results import CorrectionStore, ResultFolder, books_lock, load_findings, review_lock
from macn.results.entry import Entry, read_entry, write_entry
from macn.results.folder import FINDINGS
from macn.results.reviews import stamped, with_withdrawn
from macn.slides import Slide, fingerprint, open_slide
from macn.workflows.publishing import is_published, publish, publish_cohort

Edit = Callable[[Editor], Correction]


def result_folder(path: str | Path) -> ResultFolder:
    """A slide's result folder, given it or the output folder that holds only it."""
    path = Path(path).absolute()
    found = [path] if (path / FINDINGS).exists() else sorted(file.parent for file in path.glob(f"*/{FINDINGS}"))
    if not found:
        raise OutputError(f"{path}: holds no result. Give a slide's folder, as `macn segment` wrote it.")
    if len(found) > 1:
        raise OutputError(f"{path}: holds {len(found)} results. Give one slide's folder, such as {found[0]}.")
    return ResultFolder(found[0])


def usual_reader() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # A container may have no name for its user.
        return "unnamed"


def _opened(path: Path, mpp: float) -> Slide:
    """Through tifffile if that can read it, as the other backends take seconds to import."""
    slide = open_slide(path, mpp)
    return replace(slide, backend="tifffile") if "tifffile" in slide.header.backends else slide


class Review:
    """Each change is on disk before it counts. Other reviews and segmentations of the slide may run meanwhile.

    Args:
        slide: where the slide is now, if it has moved since it was segmented.
        is_second: whether this is the blind reading of a second reader.

    Attributes:
        revision: differs whenever the findings or the corrections do.
    """

    findings: Findings
    provenance: dict[str, Any]
    slide: Slide
    reading: Reading
    assessment: Assessment

    def __init__(self, folder: ResultFolder, slide: str | Path | None = None, is_second: bool = False) -> None:
        self.folder, self.lock = folder, threading.RLock()
        self._findings_stamp: tuple[int, int] | None = None
        self.revision = ""
        described = self._stored_findings()[1]["slide"]
        entry = read_entry(folder) or Entry(described["fingerprint"])
        self._path = Path(slide or entry.slide_path or described["name"]).absolute()
        if not self._path.is_file() or fingerprint(self._path) != described["fingerprint"]:
            raise SlideError(
                f"{self._path}: is missing, or not the slide of this result. Give that slide with --slide, "
                "or run `macn segment` on it where it is now."
            )
        if entry.slide_path != str(self._path):
            with books_lock(folder.path.parent):
                write_entry(folder, replace(read_entry(folder) or entry, slide_path=str(self._path), is_replaced=False))
        self.store = CorrectionStore(folder, described["fingerprint"], is_second)
        self.refresh()

    def refresh(self) -> None:
        """Take in what other processes have stored."""
        with self.lock:
            file = self.folder.path / FINDINGS
            stamp = (file.stat().st_mtime_ns, file.stat().st_ino) if file.exists() else None
            if stamp is None or stamp != self._findings_stamp:
                self.findings, self.provenance = self._stored_findings()
                self.slide, self._findings_stamp = _opened(self._path, self.findings.mpp), stamp
            revision = f"{self.provenance['key']}-{str(self.store.digest())[:16]}"
            if revision != self.revision:
                self.reading = self.store.load()
                self.assessment, self.revision = assess(self.findings, self.reading, with_bridges=False), revision

    def correct(self, edit: Edit, who: str | None = None, own_id: str | None = None, seen: str | None = None) -> None:
        """Store the correction that `edit` makes.

        Args:
            own_id: makes the call safe to repeat, as a correction with an id that is stored is not made again.
            seen: the revision that the reader was looking at. If there is a newer one, nothing is stored.
        """

        def corrected(reading: Reading) -> Reading:
            if any(correction.id == own_id for correction in reading.history):
                return reading
            if seen not in (None, self.revision):
                raise ConflictError("This case was changed elsewhere, so that was not done. It now shows the change.")
            correction = edit(Editor(self.findings, self.assessment, partial(is_cut, self.slide)))
            return replace(reading, history=[*reading.history, stamped(correction, who or usual_reader(), own_id)])

        self._change(corrected)

    def withdraw(self, correction_id: str, who: str | None = None) -> None:
        self._change(lambda reading: with_withdrawn(reading, correction_id, who or usual_reader()))

    def restore(self, correction_id: str) -> None:
        self._change(lambda reading: with_withdrawn(reading, correction_id, None))

    def reopen(self, who: str | None = None) -> None:
        """Withdraw the signature."""
        self.refresh()
        if signed := self.reading.sign_off:
            self.withdraw(signed.id, who)

    def take_file(self, path: Path, who: str | None = None) -> None:
        """Store a corrected export, or any other label file of this slide."""
        labels = read_slide_annotations(path, self.slide)
        if problem := outside(path, labels, self.slide):
            raise AnnotationError(problem)

        if unclassified := len(labels.of(UNCLASSIFIED)):
            raise AnnotationError(
                f"{path}: {unclassified} of its outlines have no class, so they would not be counted. "
                "Give each a class, or delete it, and export again."
            )

        def edit(editor: Editor) -> Correction:
            offered = list(editor.assessment.items.values())
            correction = from_label_file(labels, self.slide.mpp, editor.is_cut, offered)
            if not labels.of(REGION) and looks_like_a_selection(correction, offered):
                raise AnnotationError(
                    f"{path}: would delete most of the slide's objects. In QuPath, export 'All objects' and not "
                    f"'Selected objects'. If they are to be deleted, draw a '{REGION}' round them."
                )
            return correction

        self.correct(edit, who)

    def use_section(self, number: int) -> None:
        """Make another section the one that is counted."""
        sections = self.assessment.sections
        if not 1 <= number <= len(sections) or not sections[number - 1].pieces:
            raise ConfigError(f"There is no section {number}. This slide has {len(sections)}.")
        point = max(sections[number - 1].pieces, key=lambda piece: piece.area_mm2).point
        self._change(lambda reading: replace(reading, sections=replace(reading.sections, headline=point)))

    def group_pieces(self, groups: Sequence[Sequence[str]]) -> None:
        """Make a section of each group of pieces, given by their letters. With no groups, forget any earlier ones."""
        points = {piece.name: piece.point for piece in self.findings.pieces}
        named = [list(points) if list(group) == ["all"] else [name.upper() for name in group] for group in groups]
        if named and sorted(name for group in named for name in group) != sorted(points):
            raise ConfigError(f"Name each of the pieces {', '.join(points)} in one group, or give `all`.")
        choice = SectionChoice([[points[name] for name in group] for group in named])
        self._change(lambda reading: replace(reading, sections=choice))

    def publish(self, with_cohort: bool = True) -> None:
        """Bring the report, the outlines and the cohort's tables up to date, with whatever findings are stored now."""
        with exclusive(self.folder.path, wait=True):
            findings, provenance = self._stored_findings()
            if not is_published(self.folder, provenance["key"]):
                publish(self.folder, _opened(self._path, findings.mpp), findings, provenance)
        if with_cohort:
            publish_cohort(self.folder.path.parent)

    def _stored_findings(self) -> tuple[Findings, dict[str, Any]]:
        if stored := load_findings(self.folder):
            return stored
        raise OutputError(f"{self.folder.path}: has no findings. Segment the slide again; its review is kept.")

    def _change(self, changed: Callable[[Reading], Reading]) -> None:
        with self.lock, review_lock(self.folder):
            self.refresh()
            self.store.change(changed)
            self.refresh()
