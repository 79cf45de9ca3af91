"""Open readers of stored pixels, kept in a small cache that belongs to one process."""

import logging
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np

from macn.slides.czi import CziReader
from macn.slides.header import Header
from macn.slides.plain import PlainReader
from macn.slides.tiff import TiffReader
from macn.slides.wsi_readers import CucimReader, OpenSlideReader

MAX_OPEN = 16
_MAX_BYTES = 512 << 20

_log = logging.getLogger(__name__)


class Reader(Protocol):
    nbytes: int  # Memory held while open.

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        """Contiguous RGB pixels of a window that lies inside the level, given in that level's own pixels."""
        ...


def _cucim(header: Header) -> Reader:
    try:
        return CucimReader(header)
    except Exception as error:  # It is installed, yet may lack its libraries or stumble on the file's description.
        _log.warning("%s: cuCIM can't open it (%s); OpenSlide reads the same pixels instead.", header.path, error)
        return OpenSlideReader(header)


_READERS: dict[str, Callable[[Header], Reader]] = {
    "cucim": _cucim,
    "openslide": OpenSlideReader,
    "tifffile": lambda header: TiffReader(header.path),
    "czifile": lambda header: CziReader(header.path),
    "pillow": lambda header: PlainReader(header.path),
}


class _OpenReaders:
    """The most recently used readers. One that is dropped closes when the last thread has finished with it."""

    def __init__(self) -> None:
        self._readers: OrderedDict[tuple[Path, int, str], Reader] = OrderedDict()
        self._inherited: list[Reader] = []
        self._lock = threading.Lock()

    def get(self, header: Header, backend: str) -> Reader:
        key = header.path, header.modified_ns, backend
        with self._lock:
            if key not in self._readers:
                self._readers[key] = _READERS[backend](header)
            self._readers.move_to_end(key)
            while len(self._readers) > 1 and (
                len(self._readers) > MAX_OPEN or sum(reader.nbytes for reader in self._readers.values()) > _MAX_BYTES
            ):
                self._readers.popitem(last=False)
            return self._readers[key]

    def drop(self, header: Header, backend: str) -> None:
        with self._lock:
            self._readers.pop((header.path, header.modified_ns, backend), None)

    def after_fork(self) -> None:
        # The parent's readers share its file positions and may hold its locks: neither use nor close them.
        self._inherited += self._readers.values()
        self._readers = OrderedDict()
        self._lock = threading.Lock()


open_readers = _OpenReaders()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=open_readers.after_fork)
