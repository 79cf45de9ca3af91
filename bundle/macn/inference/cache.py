"""What takes seconds to derive from a model file, kept in MACN's own folder. All of it may be deleted."""

import hashlib
import zlib
from collections.abc import Callable
from contextlib import suppress

import macn
from macn.files import atomic, exclusive, home, in_private_home

_FILES_KEPT = {".onnx": 8, ".json": 200}


def cached(inputs: tuple[object, ...], suffix: str, make: Callable[[], bytes]) -> bytes:
    """What `make` gives, computed once for these `inputs` and this version of MACN."""
    key = hashlib.sha256(repr((inputs, macn.__version__)).encode()).hexdigest()[:32]

    def file_name(content: bytes) -> str:
        """It ends with a checksum, as damaged weights would go unnoticed."""
        return f"{key}-{zlib.crc32(content):08x}{suffix}"

    for path in home().glob(f"cache/{key}-*{suffix}"):
        with suppress(OSError):
            content = path.read_bytes()
            if file_name(content) == path.name:
                return content
            path.unlink()
    content = make()
    # The folder may be read-only or full.
    with suppress(OSError), exclusive(folder := in_private_home("cache"), wait=True):
        newest_first = sorted(folder.glob(f"*{suffix}"), key=lambda path: -path.stat().st_mtime)
        for old in newest_first[_FILES_KEPT[suffix] - 1 :]:
            old.unlink()
        with atomic(folder / file_name(content)) as scratch:
            scratch.write_bytes(content)
    return content
