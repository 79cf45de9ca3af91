"""Zeiss CZI files, through Zeiss's pylibCZIrw. Scenes lie where they lay on the glass."""

import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml.ElementTree import fromstring

from macn.errors import SlideError
from macn.slides.samples import as_eight_bits, bits_in_use, sharpest
from macn.slides.scale import Claim

SIGNATURE = b"ZISRAWFILE"

_LEVEL_FACTOR, _SMALLEST_LEVEL_PX = 4, 512
_SAMPLE_PX, _SAMPLES_ACROSS = 128, 6


@dataclass(frozen=True)
class CziLayout:
    """The library reads at any scale, so the levels are ours."""

    sizes: list[tuple[int, int]]
    claims: list[Claim]
    is_rgb: bool


def czi_layout(path: Path) -> CziLayout:
    document = _open(path)
    try:
        _, _, width, height = document.total_bounding_rectangle_no_pyramid
        metadata = fromstring(document.raw_metadata or "<none/>")
        is_rgb = document.get_channel_pixel_type(0) in ("Bgr24", "Bgr48")
    finally:
        document.close()
    sizes = [(width, height)]
    while min(sizes[-1]) >= _LEVEL_FACTOR * _SMALLEST_LEVEL_PX:
        sizes.append((sizes[-1][0] // _LEVEL_FACTOR, sizes[-1][1] // _LEVEL_FACTOR))
    x, y = (1e6 * float(metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0) for axis in "XY")
    return CziLayout(sizes, [Claim(x, y, "CZI scaling")] if x and y else [], is_rgb)


class CziReader:
    """Reads the sharpest focal plane."""

    nbytes = 0

    def __init__(self, path: Path) -> None:
        self._document, self._lock = _open(path), threading.Lock()
        weakref.finalize(self, self._document.close)
        self._corner = self._document.total_bounding_rectangle_no_pyramid[:2]
        depths = range(*self._document.total_bounding_box["Z"])
        is_deep = self._document.get_channel_pixel_type(0) == "Bgr48"
        samples = [self._samples(depth) for depth in depths] if is_deep or len(depths) > 1 else []
        chosen = sharpest(samples) if samples else 0
        self._depth, self._bits = depths[chosen], bits_in_use(samples[chosen]) if is_deep else 8

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        factor = _LEVEL_FACTOR**level
        window = self._corner[0] + x * factor, self._corner[1] + y * factor, width * factor, height * factor
        return np.ascontiguousarray(as_eight_bits(self._stored(window, self._depth, 1 / factor), self._bits))

    def _stored(self, window: tuple[int, int, int, int], depth: int, zoom: float = 1.0) -> np.ndarray:
        with self._lock:
            return self._document.read(window, {"Z": depth}, zoom=zoom, background_pixel=(1, 1, 1))[..., ::-1]

    def _samples(self, depth: int) -> list[np.ndarray]:
        document = self._document
        areas = document.scenes_bounding_rectangle_no_pyramid.values() or [document.total_bounding_rectangle_no_pyramid]
        windows = [
            (x, y, min(_SAMPLE_PX, width), min(_SAMPLE_PX, height))
            for left, top, width, height in areas
            for x in np.linspace(left, left + max(width - _SAMPLE_PX, 0), _SAMPLES_ACROSS, dtype=int).tolist()
            for y in np.linspace(top, top + max(height - _SAMPLE_PX, 0), _SAMPLES_ACROSS, dtype=int).tolist()
        ]
        return [self._stored(window, depth) for window in windows]


def _open(path: Path) -> Any:
    try:
        from pylibCZIrw.czi import CziReader as Document
    except ImportError as error:
        raise SlideError(
            f"{path}: is a Zeiss CZI file, which needs MACN's extra `czi`. Run `pip install pylibCZIrw`."
        ) from error
    return Document(str(path))
