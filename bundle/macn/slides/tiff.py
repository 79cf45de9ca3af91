"""Reading TIFF files through tifffile, decoding only the tiles that are needed."""

import math
import threading
import weakref
from functools import partial
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, TiffFile, TiffPage

from macn.slides.plain import over_white
from macn.slides.samples import as_eight_bits, bits_in_use, sharpest
from macn.slides.tiff_scenes import Image, Scene, canvas_of

_SAMPLES = 24


class TiffReader:
    """Reads windows of a TIFF's levels. An untiled file is decoded once and served from memory."""

    def __init__(self, path: Path) -> None:
        file = _SharedFile(path)
        with TiffFile(path) as tiff:
            canvas = canvas_of(tiff)
            self._scenes = [_SceneReader(scene, file) for scene in canvas.scenes]
        self._lefts = canvas.lefts
        self.nbytes = sum(page.nbytes for scene in self._scenes for page in scene.levels[0])

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        if len(self._scenes) == 1:
            return self._scenes[0].read(level, x, y, width, height)
        pixels = np.full((height, width, 3), 255, np.uint8)
        for scene, start in zip(self._scenes, self._lefts[level], strict=True):
            page = scene.levels[level][0].page
            left, right = max(x, start), min(x + width, start + page.imagewidth)
            rows = min(height, page.imagelength - y)
            if left < right and rows > 0:
                pixels[:rows, left - x : right - x] = scene.read(level, left - start, y, right - left, rows)
        return pixels

    def check(self, level: int, x: int, y: int, width: int, height: int) -> None:
        """Raise if a tile under a window of the first scene is visibly damaged, without decoding any."""
        for page in self._scenes[0].levels[level]:
            for index in page.tiles_under(x, y, width, height):
                page.encoded(index)

    def flat_colour(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray | None:
        """The colour of a window whose tiles are all copies of one plain tile, or absent; found by decoding one."""
        if len(self._scenes) > 1:
            return None
        for reader in self._scenes[0].levels[level]:
            first, *others = reader.tiles_under(x, y, width, height)
            encoded = reader.encoded(first)
            if any(reader.encoded(index) != encoded for index in others):
                return None
        page = reader.page
        tile = self.read(level, x - x % page.tilewidth, y - y % page.tilelength, page.tilewidth, page.tilelength)
        return tile[0, 0] if np.array_equal(tile[1:], tile[:-1]) and (tile[0] == tile[0, 0]).all() else None


class _SharedFile:
    """A file of our own, since a TiffFile is closed only when the cycle collector finds it."""

    def __init__(self, path: Path) -> None:
        self._file, self._lock = path.open("rb", buffering=0), threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)


class _PageReader:
    """The stored samples of one page, as (height, width, samples)."""

    def __init__(self, page: TiffPage, file: _SharedFile) -> None:
        self.page, self._file = page, file
        self._decode = partial(page.decode, jpegtables=page.jpegtables, jpegheader=page.jpegheader)
        self._whole = None
        if not page.is_tiled:
            whole = page.asarray(maxworkers=1)
            self._whole = np.moveaxis(whole, page.axes.index("S"), -1) if "S" in page.axes else whole[..., None]
        self.nbytes = 0 if self._whole is None else self._whole.nbytes

    def read(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        if self._whole is not None:
            return self._whole[y : y + height, x : x + width].copy()
        page = self.page
        pixels = np.full((height, width, page.samplesperpixel), np.iinfo(str(page.dtype)).max, page.dtype)
        for index in self.tiles_under(x, y, width, height):
            tile, (plane, _, top, left, _), _ = self._decode(self.encoded(index), index)
            if tile is not None:
                part = tile[0, max(y - top, 0) : y + height - top, max(x - left, 0) : x + width - left]
                target = pixels[max(top - y, 0) :, max(left - x, 0) :, plane:]
                target[: part.shape[0], : part.shape[1], : part.shape[2]] = part
        return pixels

    def encoded(self, index: int) -> bytes | None:
        page = self.page
        if not page.databytecounts[index]:
            return None
        encoded = self._file.read(page.dataoffsets[index], page.databytecounts[index])
        # JPEG decoders fill in for a missing end.
        if page.compression == COMPRESSION.JPEG and (encoded[:2] != b"\xff\xd8" or encoded.rfind(b"\xff\xd9") < 0):
            raise ValueError(f"tile {index} is not a whole JPEG")
        return encoded

    def tiles_under(self, x: int, y: int, width: int, height: int) -> list[int]:
        page = self.page
        across, down = math.ceil(page.imagewidth / page.tilewidth), math.ceil(page.imagelength / page.tilelength)
        return [
            (plane * down + row) * across + column
            for plane in range(page.shaped[0])
            for row in range(y // page.tilelength, min((y + height - 1) // page.tilelength + 1, down))
            for column in range(x // page.tilewidth, min((x + width - 1) // page.tilewidth + 1, across))
        ]


class _SceneReader:
    """8-bit RGB from the sharpest focal plane of a scene."""

    def __init__(self, scene: Scene, file: _SharedFile) -> None:
        base = scene.base

        def samples(image: Image) -> list[np.ndarray]:
            readers = [_PageReader(page, file) for page in image]
            return [_joined(readers, *window) for window in _telling_windows(base)]

        plane = scene.planes[sharpest([samples(p[0]) for p in scene.planes]) if len(scene.planes) > 1 else 0]
        self.levels = [[_PageReader(page, file) for page in image] for image in plane]
        self._bits = 8 if base.dtype == np.uint8 else bits_in_use(samples(plane[0]))
        self._alpha = base.extrasamples[0] if base.extrasamples else EXTRASAMPLE.UNSPECIFIED

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        pixels = as_eight_bits(_joined(self.levels[level], x, y, width, height), self._bits)
        channels = 3 if self._alpha == EXTRASAMPLE.UNSPECIFIED else 4
        return over_white(pixels[..., :channels], self._alpha == EXTRASAMPLE.ASSOCALPHA)


def _joined(readers: list[_PageReader], x: int, y: int, width: int, height: int) -> np.ndarray:
    parts = [reader.read(x, y, width, height) for reader in readers]
    return parts[0] if len(parts) == 1 else np.dstack(parts)


def _telling_windows(page: TiffPage) -> list[tuple[int, int, int, int]]:
    """The (x, y, width, height) of some tiles that are likely to hold tissue, as those compress worst."""
    width, height = (page.tilewidth, page.tilelength) if page.is_tiled else (256, 256)
    corners = [(x, y) for y in range(0, page.imagelength, height) for x in range(0, page.imagewidth, width)]
    sizes = np.array(page.databytecounts[: len(corners)]) if page.is_tiled else np.ones(len(corners))
    large = np.flatnonzero(sizes >= np.percentile(sizes, 90))
    chosen = [corners[index] for index in large[:: max(len(large) // _SAMPLES, 1)]]
    return [(x, y, min(width, page.imagewidth - x), min(height, page.imagelength - y)) for x, y in chosen]
