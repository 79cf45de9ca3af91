"""The books of an output folder: which folder is whose, and which slides failed. Any number of runs may share them."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from macn.errors import SlideError
from macn.files import exclusive
from macn.results.entry import Entry, read_entry, write_entry
from macn.results.folder import ResultFolder
from macn.slides import fingerprint

MODELS = "models"
# Of learning and of MONAI Label, and the cohort's own files.
_RESERVED = (MODELS, "crops", "labels", "index.html", "cohort.csv", "reviewed.csv")


def books_lock(out: Path) -> AbstractContextManager[None]:
    """Held, for a moment, by whoever changes an entry or the tables."""
    return exclusive(out, wait=True, name=".tables.lock")


class Books:
    """One run's access to the books. A slide is known by its content, so it and its folder can be renamed."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self._entries: dict[str, Entry] = {}
        self._claimed: set[str] = set()

    def claim(self, path: Path, identity: str | None, columns: Mapping[str, str]) -> ResultFolder:
        """The folder of the slide at `path`. `identity` is its fingerprint, or None if it can't be read."""
        path = path.absolute()
        with books_lock(self.out):
            self._catch_up(path, identity)
            folder = ResultFolder(self.out / (self._own_folder(path, identity) or self._new_folder(path, identity)))
            entry = (read_entry(folder) or Entry()).with_manifest(columns)
            for name, other in list(self._entries.items()):
                if name != folder.path.name and identity and other.slide_path == str(path) and not other.is_replaced:
                    self._write(name, replace(other, is_replaced=True))
                    # A rescan is of the same patient, and must stay on the same side of the split.
                    entry = replace(entry, columns={**other.columns, **entry.columns})
            entry = replace(entry, fingerprint=identity or entry.fingerprint, slide_path=str(path), is_replaced=False)
            self._write(folder.path.name, entry)
        self._claimed.add(folder.path.name)
        return folder

    def find(self, path: Path, identity: str) -> ResultFolder | None:
        """The folder that a slide has already."""
        self._catch_up(path.absolute(), identity)
        own = [name for name, entry in self._entries.items() if entry.fingerprint == identity]
        own.sort(key=lambda name: self._entries[name].slide_path != str(path.absolute()))
        return ResultFolder(self.out / own[0]) if own else None

    def record(self, folder: ResultFolder, failure: str | None, model: str | None = None) -> None:
        """Note how an attempt ended, and which model it used if it gave the folder its result."""
        with books_lock(self.out):
            if entry := read_entry(folder):
                self._write(folder.path.name, replace(entry, failure=failure, model=model or entry.model))

    def _write(self, name: str, entry: Entry) -> None:
        write_entry(ResultFolder(self.out / name), entry)
        self._entries[name] = entry

    def _catch_up(self, path: Path, identity: str | None) -> None:
        """Read the entries that are new, and again those that may be this slide's."""
        known, self._entries = self._entries, {}
        for name in sorted(os.listdir(self.out)):  # noqa: PTH208
            entry = known.get(name)
            if entry is None or entry.fingerprint in (identity, None) or entry.slide_path == str(path):
                entry = read_entry(ResultFolder(self.out / name))
            if entry:
                self._entries[name] = entry

    def _own_folder(self, path: Path, identity: str | None) -> str | None:
        here = [name for name, entry in self._entries.items() if entry.slide_path == str(path)]
        if identity is None:
            return next((name for name in here if not self._entries[name].is_replaced), None)
        same = [name for name, entry in self._entries.items() if entry.fingerprint == identity]
        return next(self._candidates(path, same, here), None)

    def _candidates(self, path: Path, same_content: list[str], same_path: list[str]) -> Iterator[str]:
        """The folders that may be a slide's, the surest first."""
        yield from (name for name in same_content if name in same_path)
        for name in same_content:
            entry = self._entries[name]
            is_a_copy_elsewhere = Path(entry.slide_path or "").name == path.name and name not in self._claimed
            if is_a_copy_elsewhere or not _is_in_place(entry):
                yield name
        # An attempt that came to nothing, as on a file that was still being copied, has no hold on its folder.
        for name, entry in self._entries.items():
            old_path = entry.slide_path or ""
            has_moved = old_path.endswith(os.sep + path.name) and not Path(old_path).exists()
            if (name in same_path or has_moved) and not ResultFolder(self.out / name).holds_work:
                yield name

    def _new_folder(self, path: Path, identity: str | None) -> str:
        """The slide's stem or, if another slide has that, the stem and a hash."""
        stem = path.stem.strip(". ") or "slide"
        # Letter case aside, for file systems that ignore it.
        in_use = {name.casefold() for name in (*self._entries, *_RESERVED)}
        hashes = (hashlib.sha256(f"{path}{identity}{attempt}".encode()).hexdigest() for attempt in count())
        name, suffix = stem, identity or next(hashes)
        while name.casefold() in in_use or (self.out / name).is_file() or ResultFolder(self.out / name).holds_work:
            name, suffix = f"{stem}-{suffix[:8]}", next(hashes)
        return name


def _is_in_place(entry: Entry) -> bool:
    with suppress(SlideError):
        return entry.slide_path is not None and fingerprint(entry.slide_path) == entry.fingerprint
    return False


def without_folders(message: str, *paths: Path | None) -> str:
    """An error's text with file names in place of paths, which can name patients."""
    parents = {str(form.parent) for path in paths if path for form in (path, path.absolute())} - {".", os.sep}
    for parent in sorted(parents, key=len, reverse=True):
        message = message.replace(parent + os.sep, "")
    return re.sub(r"(?<![^\s'\"(])/(?:[^/\s'\"]+/)+", "", message)
