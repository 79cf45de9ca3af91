"""cuCIM and OpenSlide, made to return exactly the stored pixels that are asked for."""

import ctypes
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np
from openslide import OpenSlide, OpenSlideCache

from macn.slides.header import Header
from macn.slides.plain import over_white
from macn.slides.tiff import TiffReader

_OPENSLIDE_CACHE_BYTES = 16 << 20
_BLOCK_PX = 256


class _LibraryReader(ABC):
    """Both libraries take a level-0 location, and divide it by their own `ratios` to find the place in a level."""

    nbytes = 0

    def __init__(self, header: Header, ratios: Sequence[float]) -> None:
        self._ratios = ratios
        self._tiles = TiffReader(header.path) if "tifffile" in header.backends else None

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        if self._tiles:  # For a bad tile, cuCIM returns whatever its buffer held.
            self._tiles.check(level, x, y, width, height)
        return self._read(level, x, y, width, height, float(self._ratios[level]))

    @abstractmethod
    def _read(self, level: int, x: int, y: int, width: int, height: int, ratio: float) -> np.ndarray: ...


class CucimReader(_LibraryReader):
    _started = False

    def __init__(self, header: Header) -> None:
        with nullcontext() if CucimReader._started else _quiet_cufile():
            from cucim.clara import CuImage

            self._image = CuImage(str(header.path))
        CucimReader._started = True
        super().__init__(header, self._image.resolutions["level_downsamples"])

    def _read(self, level: int, x: int, y: int, width: int, height: int, ratio: float) -> np.ndarray:
        # cuCIM rounds the quotient down.
        location = math.ceil(x * ratio), math.ceil(y * ratio)
        return over_white(np.asarray(self._image.read_region(location, (width, height), level))[..., :3])


class OpenSlideReader(_LibraryReader):
    nbytes = _OPENSLIDE_CACHE_BYTES

    def __init__(self, header: Header) -> None:
        self._slide = OpenSlide(header.path)
        self._slide.set_cache(OpenSlideCache(_OPENSLIDE_CACHE_BYTES))
        super().__init__(header, self._slide.level_downsamples)

    def _region(self, level: int, x0: int, y0: int, width: int, height: int) -> np.ndarray:
        return np.asarray(self._slide.read_region((x0, y0), level, (width, height)))

    def _read(self, level: int, x: int, y: int, width: int, height: int, ratio: float) -> np.ndarray:
        if ratio.is_integer():
            return over_white(self._region(level, x * int(ratio), y * int(ratio), width, height))
        # No whole level-0 location falls on this level's grid, so OpenSlide interpolates by an amount that depends on
        # the location. Take the stored tiles if we can; else read fixed blocks, so that all windows agree.
        if self._tiles:
            return self._tiles.read(level, x, y, width, height)
        columns = range(x - x % _BLOCK_PX, x + width, _BLOCK_PX)
        rows = range(y - y % _BLOCK_PX, y + height, _BLOCK_PX)
        blocks = [
            [self._region(level, round(left * ratio), round(top * ratio), _BLOCK_PX, _BLOCK_PX) for left in columns]
            for top in rows
        ]
        pixels = np.vstack([np.hstack(row) for row in blocks])
        return over_white(pixels[y - rows[0] :, x - columns[0] :][:height, :width])


@contextmanager
def _quiet_cufile() -> Iterator[None]:
    """Starting cuCIM starts NVIDIA's cuFile, which logs to the working folder and, lacking a GPU, to stdout."""
    os.environ.setdefault("CUFILE_LOGFILE_PATH", os.devnull)
    libc = ctypes.CDLL(None)
    libc.fflush(None)
    stdout = os.dup(1)
    try:
        with Path(os.devnull).open("wb") as null:
            os.dup2(null.fileno(), 1)
        yield
    finally:
        libc.fflush(None)
        os.dup2(stdout, 1)
        os.close(stdout)
