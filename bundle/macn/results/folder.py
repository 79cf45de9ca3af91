"""One slide's result folder: whether it is finished, and which files in it are ours to replace."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from macn.errors import OutputError
from macn.files import atomic, sha256, write_json

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
FILES, FINDINGS, REVIEW = ".macn.json", ".findings.json.gz", "review.json"
SECOND_REVIEW = "second-review.json"

Writer = Callable[[Path], object]


@dataclass(frozen=True)
class ResultFolder:
    """`summary.json` is written last, so a folder without it is unfinished.

    `.macn.json` has the hash of each file that MACN put there.
    """

    path: Path

    @property
    def summary(self) -> dict[str, Any] | None:
        return self.read("summary.json")

    @property
    def holds_work(self) -> bool:
        """Whether there is a result or a review here, which no other slide may have."""
        return self.summary is not None or any((self.path / name).exists() for name in (FINDINGS, REVIEW))

    def is_finished(self, key: str) -> bool:
        """Whether a whole result of the model and settings behind `key` is here."""
        summary = self.summary
        return (
            summary is not None
            and summary.get("key") == key
            and all((self.path / name).exists() for name in (FINDINGS, *self._record.get("files", {})))
        )

    def journal(self, key: str) -> Path:
        """Where the tiles of an unfinished run are kept."""
        return self.path / f".tiles-{key}.sqlite"

    def drop_journals(self) -> None:
        for path in self.path.glob(".tiles-*.sqlite*"):
            path.unlink()

    def publish(self, writers: Mapping[str, Writer], summary: Mapping[str, Any]) -> None:
        """Write the named files, then the summary. Ours that are no longer wanted are removed."""
        self._clear("summary.json")
        for name in self._record.get("files", {}).keys() - writers.keys():
            if not name.startswith("."):
                self._clear(name)
        for name, write in writers.items():
            self.put(name, write)
        self.put("summary.json", lambda path: write_json(path, {"format_version": FORMAT_VERSION, **summary}))

    def put(self, name: str, write: Writer) -> None:
        """Write one file. Its hash is recorded before it appears, so after any crash it is still known as ours."""
        with atomic(self.path / name) as scratch:
            write(scratch)
            self._keep_foreign(name)
            known = self._record.get("files", {}).get(name, [])
            self._remember(name, [*known[-1:], sha256(scratch)])

    def _clear(self, name: str) -> None:
        self._keep_foreign(name)
        (self.path / name).unlink(missing_ok=True)
        self._remember(name, [])

    def _keep_foreign(self, name: str) -> None:
        """A file that somebody else wrote or edited is renamed, never replaced."""
        path = self.path / name
        if path.exists() and (digest := sha256(path)) not in self._record.get("files", {}).get(name, []):
            kept = path.rename(path.with_name(f"kept-{digest[:8]}-{name}"))
            log.warning("%s was not written by MACN or has been edited; it is now %s.", path, kept.name)

    def _remember(self, name: str, digests: list[str]) -> None:
        files = {**self._record.get("files", {}), name: digests}
        write_json(
            self.path / FILES, {"format_version": FORMAT_VERSION, "files": {k: v for k, v in files.items() if v}}
        )

    @property
    def _record(self) -> dict[str, Any]:
        return self.read(FILES) or {}

    def read(self, name: str) -> dict[str, Any] | None:
        """One of our JSON files, or None if it is missing or is not ours."""
        try:
            content = json.loads((self.path / name).read_bytes())
        except FileNotFoundError, NotADirectoryError, PermissionError, ValueError:
            return None
        if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
            return None
        if content["format_version"] > FORMAT_VERSION:
            raise OutputError(f"{self.path / name}: written by a newer MACN. Upgrade MACN, or choose another folder.")
        return content
