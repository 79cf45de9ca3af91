"""Writing files so that a crash or a full disk never leaves half of one."""

import csv
import hashlib
import json
import operator
import os
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from macn.errors import BusyError, OutputError

_PACKAGE = Path(__file__).resolve().parent
# Inside the package when it is installed from a wheel; beside bundle/ in a checkout.
CONFIGS = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parents[1] / "configs"


def home() -> Path:
    """The folder of this user's MLflow store, stored features and compiled models. It may not exist yet."""
    return Path(os.environ.get("MACN_HOME") or Path.home() / ".macn").resolve()


def in_private_home(*names: str) -> Path:
    """Create a folder in `home()`, which only its user can enter. One that MACN_HOME names keeps its permissions."""
    folder = home().joinpath(*names)
    try:
        home().mkdir(mode=0o700, parents=True, exist_ok=True)
        if not os.environ.get("MACN_HOME") and home().stat().st_mode & 0o077:
            home().chmod(0o700)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder):
            return folder
    except OSError as error:
        raise OutputError(f"{folder}: can't be written ({error.strerror}). Set MACN_HOME to another folder.") from error


def is_cut_short(path: Path, offsets: Sequence[int], lengths: Sequence[int]) -> bool:
    """Whether the file ends before one of these stretches of bytes does. Decoders would fill in what is missing."""
    return max(map(operator.add, offsets, lengths, strict=False)) > path.stat().st_size


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` once the block has ended and its bytes are on disk."""
    scratch = path.with_name(f".partial-{path.name}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(path)
    except OSError as error:
        raise OutputError(f"{path}: can't be written ({error}). Check free space and permissions.") from error
    finally:
        with suppress(OSError):
            scratch.unlink()


@contextmanager
def exclusive(folder: Path, wait: bool = False, name: str = ".lock") -> Iterator[None]:
    """Create `folder` and hold it against other MACN processes. The system frees it if the holder dies."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        held = FileLock(folder / name).acquire(blocking=wait)
    except Timeout:
        raise BusyError(f"{folder}: another MACN process is writing here. Wait, or choose another folder.") from None
    except OSError as error:
        raise OutputError(f"{folder}: can't be written ({error}). Check free space and permissions.") from error
    with held:
        yield


def write_json(path: Path, content: Any) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table in which no text can be taken for a spreadsheet formula."""
    with atomic(path) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_as_text, columns))
        writer.writerows([_as_text(row.get(column)) for column in columns] for row in rows)


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def from_spreadsheet(cell: str) -> str:
    """The text that `write_csv` was given."""
    return cell[1:] if cell[:1] == "'" and _as_text(cell[1:]) == cell else cell


def _as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value
