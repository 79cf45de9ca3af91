"""One reviewer's work on one slide's result."""

import logging
import threading
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import shapely

from macn.analysis.assessment import assess
from macn.analysis.ducts import measure_duct
from macn.analysis.review import VERDICTS, Decision, Item
from macn.annotations import DUCT, Shape
from macn.errors import ConfigError, OutputError, SlideError
from macn.results import ResultFolder, load_decisions, load_findings, save_decisions, write_cohort_tables
from macn.results.stored import FINDINGS
from macn.slides import fingerprint, open_slide
from macn.workflows.publishing import is_published, publish

log = logging.getLogger(__name__)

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
    """Each change is on disk before it counts. The caller holds the folder's lock.

    Args:
        slide: where the slide is now, if it has moved since it was segmented.
    """

    def __init__(self, folder: ResultFolder, slide: str | Path | None = None) -> None:
        stored = load_findings(folder)
        assert stored is not None
        self.folder, (self.findings, self.provenance) = folder, stored
        path = Path(slide or folder.slide_path or "")
        if not path.is_file() or (identity := fingerprint(path)) != folder.owner:
            raise SlideError(f"{path}: is missing, or not the slide of this result. Give that slide with --slide.")
        self.slide = open_slide(path, self.findings.mpp)
        folder.claim(identity, self.slide.path)
        self.decisions = load_decisions(folder)
        self.assessment = assess(self.findings, self.decisions)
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
            self._record(Decision("duct", "accepted", measure_duct(Shape(DUCT, circle), self.slide.mpp), drawn=True))

    def undo(self) -> str | None:
        """Take back the last decision, and return the name of what it was about, unless that is gone with it."""
        with self._lock:
            if not self.decisions:
                return None
            undone = self.decisions[-1].shape.geometry
            self._store(self.decisions[:-1])
            return next((item.name for item in self.assessment.items if item.shape.geometry == undone), None)

    def publish(self) -> None:
        """Bring the report, the outlines and the cohort's tables up to date."""
        with self._lock:
            if not is_published(self.folder, self.provenance["key"]):
                publish(self.folder, self.slide, self.findings, self.provenance)
            write_cohort_tables(self.folder.path.parent)

    def _record(self, decision: Decision) -> None:
        self._store([*self.decisions, replace(decision, time=datetime.now(UTC).isoformat(timespec="seconds"))])

    def _store(self, decisions: list[Decision]) -> None:
        assessment = assess(self.findings, decisions)
        save_decisions(self.folder, decisions)
        self.decisions, self.assessment = decisions, assessment
