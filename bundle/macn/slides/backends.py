"""Open readers of stored pixels, kept in a small cache that belongs to one process."""

import math
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

import numpy as np
from openslide import OpenSlideCache

from macn.slides.header import Header
from macn.slides.plain import PlainReader, over_white
from macn.slides.tiff import TiffReader

MAX_OPEN = 16
_MAX_BYTES = 512 << 20
_OPENSLIDE_CACHE_BYTES = 16 << 20
_BLOCK_PX = 256


class Reader(Protocol):
    nbytes: int  # Memory held while open.

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        """Contiguous RGB pixels of a window that lies inside the level, given in that level's own pixels."""
        ...


class _MonaiReader:
    def __init__(self, path: Path, backend: str, mode: str) -> None:
        from monai.data import WSIReader  # Takes seconds, and headers don't need it.

        self._reader = WSIReader(backend, channel_dim=-1, mode=mode).reader
        self._handle = self._reader.read(str(path))
        self.nbytes = 0

    def _region(self, level: int, x0: int, y0: int, width: int, height: int) -> np.ndarray:
        pixels, _ = self._reader.get_data(self._handle, location=(y0, x0), size=(height, width), level=level)
        return pixels


class CucimReader(_MonaiReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "cucim", "RGB")

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        # cuCIM divides the level-0 location by this ratio and rounds down.
        ratio = self._reader.get_downsample_ratio(self._handle, level)
        return over_white(self._region(level, math.ceil(x * ratio), math.ceil(y * ratio), width, height))


class OpenSlideReader(_MonaiReader):
    def __init__(self, path: Path) -> None:
        super().__init__(path, "openslide", "RGBA")
        self._handle.set_cache(OpenSlideCache(_OPENSLIDE_CACHE_BYTES))
        self.nbytes = _OPENSLIDE_CACHE_BYTES

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        ratio = self._reader.get_downsample_ratio(self._handle, level)
        if ratio.is_integer():
            return over_white(self._region(level, x * int(ratio), y * int(ratio), width, height))
        # No whole level-0 location falls on this level's grid, so OpenSlide interpolates by an amount that depends on
        # the location. Reading fixed blocks makes each pixel the same in every window.
        columns = range(x - x % _BLOCK_PX, x + width, _BLOCK_PX)
        rows = range(y - y % _BLOCK_PX, y + height, _BLOCK_PX)
        blocks = [
            [self._region(level, round(left * ratio), round(top * ratio), _BLOCK_PX, _BLOCK_PX) for left in columns]
            for top in rows
        ]
        return over_white(
            np.vstack([np.hstack(row) for row in blocks])[y - rows[0] :, x - columns[0] :][:height, :width]
        )


_READERS: dict[str, Callable[[Path], Reader]] = {
    "cucim": CucimReader,
    "openslide": OpenSlideReader,
    "tifffile": TiffReader,
    "pillow": PlainReader,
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
                self._readers[key] = _READERS[backend](header.path)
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
