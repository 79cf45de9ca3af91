"""The cases that are open in the workbench, and keeping their files up to date."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from macn.errors import ConfigError, MacnError
from macn.results import ResultFolder, read_entry
from macn.results.cohort import CohortCase, read_cohort
from macn.serving.workbench.lessons import Lessons
from macn.serving.workbench.open_case import OpenCase
from macn.slides import find_specimen
from macn.workflows.publishing import is_published, publish_cohort
from macn.workflows.review import Review

if TYPE_CHECKING:
    from macn.workflows.outlining import Outliner

log = logging.getLogger(__name__)

_MAX_OPEN = 8
# Writing a report slows the answers to keys, so it waits for a pause.
_QUIET_SECONDS = 8


class Desk:
    """While it is entered, it writes the reports and tables of what has changed. It does so once more when it is left.

    Args:
        model: in place of the one that each case was segmented with.
        settings: of learning, each as KEY=VALUE.
        only: the name of the one folder to show.
    """

    def __init__(self, out: Path, model: str | None, settings: Sequence[str], only: str | None = None) -> None:
        self.out, self.model, self.only = out, model, only
        self.lessons = Lessons(out, model, settings)
        self._open: OrderedDict[tuple[str, bool], OpenCase] = OrderedDict()
        self._outliners: dict[str, Outliner | None] = {}
        self._outdated: dict[str, float] = {}
        self._opening, self._publishing, self._loading = threading.Lock(), threading.Lock(), threading.Lock()
        self._warming = ThreadPoolExecutor(1)
        self._ending = threading.Event()
        self._publisher = threading.Thread(target=self._keep_publishing, daemon=True)

    def __enter__(self) -> Desk:
        self._publisher.start()
        if first := next((case for case in self.cases() if case.entry.model), None):
            self._warming.submit(self.outliner, first.folder.path.name)
        return self

    def __exit__(self, *_: Any) -> None:
        self._ending.set()
        self.lessons.stop()
        self.publish()
        self._warming.shutdown(cancel_futures=True)

    def cases(self) -> list[CohortCase]:
        return [case for case in read_cohort(self.out) if self.only in (None, case.folder.path.name)]

    def folder(self, name: str) -> ResultFolder:
        """A name from a request is never taken for a path."""
        folder = ResultFolder(self.out / name)
        is_a_name = name == Path(name).name and name not in ("", "..") and "\0" not in name
        if not is_a_name or self.only not in (None, name) or not read_entry(folder):
            raise ConfigError(f"There is no case '{name}' here.")
        return folder

    def case(self, name: str, is_second: bool = False) -> OpenCase:
        with self._opening:
            if (name, is_second) not in self._open:
                self._open[name, is_second] = OpenCase(Review(self.folder(name), is_second=is_second))
            self._open.move_to_end((name, is_second))
            if len(self._open) > _MAX_OPEN:
                self._open.popitem(last=False)
            return self._open[name, is_second]

    def outliner(self, name: str) -> Outliner | None:
        """That of a case's model, if the model can be had."""
        entry = read_entry(self.folder(name))
        if not (model := self.model or (entry and entry.model)):
            return None
        with self._loading:
            if model not in self._outliners:
                from macn.workflows.models import open_for_inference
                from macn.workflows.outlining import Outliner

                try:
                    self._outliners[model] = Outliner(open_for_inference(model))
                except MacnError as error:
                    log.warning("%s A click will add a circle. Name the model with --model.", error)
                    self._outliners[model] = None
            return self._outliners[model]

    def warm_up(self, name: str, is_second: bool) -> None:
        """Work out in the background what the first correction would otherwise wait for."""
        self._warming.submit(find_specimen, self.case(name, is_second).review.slide)
        self._warming.submit(self.outliner, name)

    def changed(self, name: str) -> None:
        self._outdated[name] = time.monotonic()

    def publish(self, only_if_quiet: bool = False) -> None:
        """Write the files of the cases that have changed."""
        with self._publishing:
            if only_if_quiet and time.monotonic() - max(self._outdated.values(), default=0) < _QUIET_SECONDS:
                return
            names = list(self._outdated)
            for name in names:
                del self._outdated[name]
                self._publish(name)
            if names:
                self._publish_cohort()

    def _keep_publishing(self) -> None:
        # A kill may have left some out of date, and an older MACN may have written others.
        stale = [case for case in self.cases() if case.summary and not is_published(case.folder, case.summary["key"])]
        for case in stale:
            with self._publishing:
                self._publish(case.folder.path.name)
        if stale:
            self._publish_cohort()
        while not self._ending.wait(1):
            self.publish(only_if_quiet=True)

    def _publish(self, name: str) -> None:
        try:
            Review(self.folder(name)).publish(with_cohort=False)
        except MacnError as error:
            log.warning("The report of %s is out of date: %s", name, error)

    def _publish_cohort(self) -> None:
        try:
            publish_cohort(self.out)
        except MacnError as error:
            log.warning("The cohort's tables are out of date: %s", error)
