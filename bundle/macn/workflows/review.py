"""One reviewer's work on one slide's result."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import shapely

from macn.analysis.assessment import assess
from macn.analysis.findings import Findings
from macn.analysis.pieces import SectionChoice
from macn.analysis.review import VERDICTS, Decision, Item
from macn.annotations import DUCT, Shape
from macn.errors import ConfigError, OutputError, SlideError
from macn.files import exclusive
from macn.results import (
    ResultFolder,
    StoredReview,
    books_lock,
    load_findings,
    load_review,
    save_review,
    write_cohort_tables,
)
from macn.results.entry import Entry, read_entry, write_entry
from macn.results.folder import FINDINGS
from macn.slides import fingerprint, open_slide
from macn.workflows.publishing import is_published, publish

_RADIUS_UM = (2, 500)


def result_folder(path: str | Path) -> ResultFolder:
    """A slide's result folder, given it or the output folder that holds only it."""
    path = Path(path).absolute()
    found = [path] if (path / FINDINGS).exists() else sorted(file.parent for file in path.glob(f"*/{FINDINGS}"))
    if not found:
        raise OutputError(f"{path}: holds no result. Give a slide's folder, as `macn segment` wrote it.")
    if len(found) > 1:
        raise OutputError(f"{path}: holds {len(found)} results. Give one slide's folder, such as {found[0]}.")
    return ResultFolder(found[0])


class Review:
    """Each change is on disk before it counts. Other reviews and segmentations of the slide may run meanwhile.

    Args:
        slide: where the slide is now, if it has moved since it was segmented.
    """

    def __init__(self, folder: ResultFolder, slide: str | Path | None = None) -> None:
        self.folder, self.out = folder, folder.path.parent
        self.findings, self.provenance = self._stored_findings()
        self.identity = self.provenance["slide"]["fingerprint"]
        entry = read_entry(folder) or Entry(self.identity)
        path = Path(slide or entry.slide_path or self.provenance["slide"]["name"])
        if not path.is_file() or fingerprint(path) != self.identity:
            raise SlideError(f"{path}: is missing, or not the slide of this result. Give that slide with --slide.")
        self.slide = open_slide(path, self.findings.mpp)
        with books_lock(self.out):
            write_entry(
                folder, replace(read_entry(folder) or entry, slide_path=str(self.slide.path), is_replaced=False)
            )
        stored = load_review(folder)
        self.assessment = assess(self.findings, stored.decisions, stored.sections)
        self._lock = threading.RLock()

    def item(self, name: str) -> Item:
        for item in self.assessment.items:
            if item.name == name:
                return item
        raise ConfigError(f"There is no duct or tract '{name}'. Reload the page.")

    def decide(self, name: str, verdict: str) -> None:
        with self._lock:
            item = self.item(name)
            if verdict not in VERDICTS[item.kind]:
                raise ConfigError(f"A {item.kind} can't be '{verdict}'. Give one of {', '.join(VERDICTS[item.kind])}.")
            self._record(Decision(item.kind, verdict, item.shape, item.drawn))

    def add(self, x: float, y: float, radius_um: float) -> None:
        """Add a duct at level-0 (x, y). Inside an existing candidate, that candidate is accepted instead."""
        if not (0 <= x <= self.slide.width and 0 <= y <= self.slide.height):
            raise ConfigError("That point is outside the slide.")
        centre = shapely.Point(x, y)
        with self._lock:
            for item in self.assessment.items:
                if item.kind == "duct" and item.shape.geometry.contains(centre):
                    return self.decide(item.name, "accepted")
            circle = centre.buffer(min(max(radius_um, _RADIUS_UM[0]), _RADIUS_UM[1]) / self.slide.mpp, quad_segs=6)
            self._record(Decision("duct", "accepted", Shape(DUCT, circle), drawn=True))

    def undo(self) -> str | None:
        """Take back the last decision, and return the name of what it was about, unless that is gone with it."""
        with self._lock:
            before = self._change(lambda review: replace(review, decisions=review.decisions[:-1]))
            undone = [decision.shape.geometry for decision in before.decisions[-1:]]
            return next((item.name for item in self.assessment.items if item.shape.geometry in undone), None)

    def use_section(self, number: int) -> None:
        """Make another section the one that is counted."""
        sections = self.assessment.sections
        if not 1 <= number <= len(sections) or not sections[number - 1].pieces:
            raise ConfigError(f"There is no section {number}. This slide has {len(sections)}.")
        point = max(sections[number - 1].pieces, key=lambda piece: piece.area_mm2).point
        self._change(lambda review: replace(review, sections=replace(review.sections, headline=point)))

    def group_pieces(self, groups: Sequence[Sequence[str]]) -> None:
        """Make a section of each group of pieces, given by their letters. With no groups, forget any earlier ones."""
        points = {piece.name: piece.point for piece in self.findings.pieces}
        named = [list(points) if list(group) == ["all"] else [name.upper() for name in group] for group in groups]
        if named and sorted(name for group in named for name in group) != sorted(points):
            raise ConfigError(f"--group: name each of the pieces {', '.join(points)} once, or give `all`.")
        choice = SectionChoice([[points[name] for name in group] for group in named])
        self._change(lambda review: replace(review, sections=choice))

    def publish(self) -> None:
        """Bring the report, the outlines and the cohort's tables up to date, with whatever findings are stored now."""
        with self._lock, exclusive(self.folder.path, wait=True):
            findings, provenance = self._stored_findings()
            if not is_published(self.folder, provenance["key"]):
                publish(self.folder, open_slide(self.slide.path, findings.mpp), findings, provenance)
        write_cohort_tables(self.out)

    def _stored_findings(self) -> tuple[Findings, dict[str, Any]]:
        if stored := load_findings(self.folder):
            return stored
        raise OutputError(f"{self.folder.path}: has lost its findings. Segment the slide again; its review is kept.")

    def _record(self, decision: Decision) -> None:
        dated = replace(decision, time=datetime.now(UTC).isoformat(timespec="seconds"))
        self._change(lambda review: replace(review, decisions=[*review.decisions, dated]))

    def _change(self, changed: Callable[[StoredReview], StoredReview]) -> StoredReview:
        """Change the review as it is on disk, and return what it was before."""
        with self._lock, books_lock(self.out):
            before = load_review(self.folder)
            review = changed(before)
            assessment = assess(self.findings, review.decisions, review.sections)
            save_review(self.folder, review, self.identity)
            self.assessment = assessment
        return before
