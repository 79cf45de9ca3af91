"""Masks in TIFF files, plain or pyramidal. Only the finest level is read, a tile or a few strips at a time."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, PLANARCONFIG, RESUNIT, TiffFile, TiffPage

from macn.annotations import limits
from macn.annotations.masks import Block, read_mask
from macn.annotations.model import Annotations, Frame
from macn.errors import AnnotationError
from macn.files import is_cut_short

_MICRONS = {RESUNIT.INCH: 25_400, RESUNIT.CENTIMETER: 10_000, RESUNIT.MILLIMETER: 1_000, RESUNIT.MICROMETER: 1}
_BAND_ROWS = 256


def read_tiff(path: Path, frame: Frame | None) -> Annotations:
    with TiffFile(path) as tiff:
        page = tiff.pages.first
        if is_cut_short(path, page.dataoffsets, page.databytecounts):
            raise AnnotationError("the file ends before its pixels do. Copy or export it again.")
        if page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            raise AnnotationError("it is JPEG-compressed, which alters a mask's values. Save it with deflate or LZW.")
        planar = page.samplesperpixel > 1 and page.planarconfig == PLANARCONFIG.SEPARATE
        if planar or page.imagedepth > 1 or tiff.series[0].size > page.size:
            raise AnnotationError(
                f"it holds several planes, of shape {tiff.series[0].shape}. Save the duct plane alone."
            )
        if page.is_tiled:
            limits.check_decoded(page.tilewidth, page.tilelength)
        else:
            limits.check_decoded(page.imagewidth, min(page.imagelength, max(page.rowsperstrip, _BAND_ROWS)))
        blocks = _segments(page) if page.is_tiled else _bands(_segments(page))
        return read_mask(blocks, (page.imagewidth, page.imagelength), _mpp(page), frame, "TIFF mask")


def _mpp(page: TiffPage) -> float | None:
    if "XResolution" not in page.tags or page.resolutionunit not in _MICRONS or not page.resolution[0]:
        return None
    return _MICRONS[RESUNIT(page.resolutionunit)] / page.resolution[0]


def _segments(page: TiffPage) -> Iterator[Block]:
    for pixels, (_, _, y, x, _), _ in page.segments(maxworkers=1, buffersize=2**22):
        if pixels is not None:
            # Tiles on the border are padded.
            yield x, y, pixels[0, : page.imagelength - y, : page.imagewidth - x]


def _bands(strips: Iterator[Block]) -> Iterator[Block]:
    """Stack strips, which are often one row high, so that objects aren't traced a row at a time."""
    stack: list[np.ndarray] = []
    top = bottom = 0
    for _, y, pixels in strips:
        if stack and (y != bottom or bottom - top >= _BAND_ROWS):
            yield 0, top, np.concatenate(stack)
            stack = []
        if not stack:
            top = y
        stack.append(pixels)
        bottom = y + len(pixels)
    if stack:
        yield 0, top, np.concatenate(stack)
