"""TIFF files through tifffile: which pages make up the pyramid, and decoding only the tiles that are needed."""

import re
import threading
import weakref
from functools import partial
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, TiffFile, TiffPage, TiffPages

from macn.slides.plain import over_white

_ASSOCIATED = re.compile(r"^(label|macro)\b|<ImageType>(Label|Overview)", re.IGNORECASE | re.MULTILINE)


def pyramid_pages(tiff: TiffFile) -> list[TiffPage]:
    """The largest image and its reduced copies, finest first. Labels, macro images and thumbnails are left out."""
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not _ASSOCIATED.search(page.description)] or pages
    base = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    if base.subifds:
        pages = [page.aspage() for page in TiffPages(base)]
    elif tiff.is_ome:  # Its other pages are other images.
        pages = []
    levels = [base]
    for page in sorted(pages, key=lambda page: -page.imagewidth):
        if base.is_tiled and page.imagewidth < levels[-1].imagewidth and _is_reduction(page, base):
            levels.append(page)
    return levels


def _is_reduction(page: TiffPage, base: TiffPage) -> bool:
    alike = page.is_tiled and (page.samplesperpixel, page.dtype) == (base.samplesperpixel, base.dtype)
    skew = abs(page.imagewidth * base.imagelength - page.imagelength * base.imagewidth)
    return alike and skew <= 2 * max(base.imagewidth, base.imagelength)  # Two pixels of rounding.


class TiffReader:
    """Reads windows of a TIFF's levels. An untiled file is decoded once and served from memory."""

    def __init__(self, path: Path) -> None:
        self._whole = None
        with TiffFile(path) as tiff:
            self._pages = pyramid_pages(tiff)
            self._decoders = [partial(p.decode, jpegtables=p.jpegtables, jpegheader=p.jpegheader) for p in self._pages]
            base = self._pages[0]
            if not base.is_tiled:
                self._whole = _as_rgb(base, np.moveaxis(base.asarray(maxworkers=1), base.axes.index("S"), -1))
        self.nbytes = 0 if self._whole is None else self._whole.nbytes
        # A file of our own, since a TiffFile is closed only when the cycle collector finds it.
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        if self._whole is not None:
            return self._whole[y : y + height, x : x + width].copy()
        page = self._pages[level]
        pixels = np.full((height, width, page.samplesperpixel), np.iinfo(str(page.dtype)).max, page.dtype)
        for index in _tiles_under(page, x, y, width, height):
            tile, (plane, _, top, left, _), _ = self._decoders[level](self._encoded(page, index), index)
            if tile is not None:
                part = tile[0, max(y - top, 0) : y + height - top, max(x - left, 0) : x + width - left]
                target = pixels[max(top - y, 0) :, max(left - x, 0) :, plane:]
                target[: part.shape[0], : part.shape[1], : part.shape[2]] = part
        return _as_rgb(page, pixels)

    def check(self, level: int, x: int, y: int, width: int, height: int) -> None:
        """Raise if a tile under the window is visibly damaged, without decoding any."""
        page = self._pages[level]
        for index in _tiles_under(page, x, y, width, height):
            self._encoded(page, index)

    def flat_colour(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray | None:
        """The colour of a window whose tiles are all copies of one plain tile, or absent; found by decoding one."""
        page = self._pages[level]
        first, *others = _tiles_under(page, x, y, width, height)
        encoded = self._encoded(page, first)
        if any(self._encoded(page, index) != encoded for index in others):
            return None
        x, y = x - x % page.tilewidth, y - y % page.tilelength
        tile = self.read(level, x, y, page.tilewidth, page.tilelength)
        return tile[0, 0] if np.array_equal(tile[1:], tile[:-1]) and (tile[0] == tile[0, 0]).all() else None

    def _encoded(self, page: TiffPage, index: int) -> bytes | None:
        if not page.databytecounts[index]:
            return None
        with self._lock:
            self._file.seek(page.dataoffsets[index])
            encoded = self._file.read(page.databytecounts[index])
        # JPEG decoders fill in for a missing end.
        if page.compression == COMPRESSION.JPEG and (encoded[:2] != b"\xff\xd8" or encoded.rfind(b"\xff\xd9") < 0):
            raise ValueError(f"tile {index} is not a whole JPEG")
        return encoded


def _tiles_under(page: TiffPage, x: int, y: int, width: int, height: int) -> list[int]:
    across, down = -(-page.imagewidth // page.tilewidth), -(-page.imagelength // page.tilelength)
    return [
        (plane * down + row) * across + column
        for plane in range(page.shaped[0])
        for row in range(y // page.tilelength, min((y + height - 1) // page.tilelength + 1, down))
        for column in range(x // page.tilewidth, min((x + width - 1) // page.tilewidth + 1, across))
    ]


def _as_rgb(page: TiffPage, pixels: np.ndarray) -> np.ndarray:
    if page.bitspersample > 8:
        pixels = (pixels >> (page.bitspersample - 8)).astype(np.uint8)
    alpha = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNSPECIFIED
    return over_white(pixels[..., : 3 if alpha == EXTRASAMPLE.UNSPECIFIED else 4], alpha == EXTRASAMPLE.ASSOCALPHA)
