"""Zeiss CZI files, through czifile. Scenes lie where they lay on the glass."""

import threading
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from macn.errors import SlideError
from macn.slides.samples import as_eight_bits, bits_in_use, sharpest
from macn.slides.scale import Claim

SIGNATURE = b"ZISRAWFILE"

_SAMPLE_PX, _SAMPLES_ACROSS = 128, 6
_TILES_KEPT, _USUAL_TILE_BYTES = 8, 12 << 20

Window = tuple[int, int, int, int]
"""x, y, width and height, in the file's own coordinates."""


@dataclass(frozen=True)
class CziLayout:
    sizes: list[tuple[int, int]]
    claims: list[Claim]
    is_rgb: bool


def czi_layout(path: Path) -> CziLayout:
    with _open(path) as file:
        image = file.scenes()
        width, height = image.bbox[2:]
        sizes = [(width // factor, height // factor) for factor in _levels(image)]
        claims = [Claim(image.mpp[0], image.mpp[1], "CZI scaling")] if image.mpp else []
        return CziLayout(sizes, claims, image.pixeltype.name in ("BGR24", "BGR48"))


class CziReader:
    """Reads the sharpest focal plane."""

    nbytes = _TILES_KEPT * _USUAL_TILE_BYTES

    def __init__(self, path: Path) -> None:
        self._file, self._lock = _open(path), threading.Lock()
        weakref.finalize(self, self._file.close)
        self._file.maxcache = _TILES_KEPT
        image = self._file.scenes()
        self._corner = image.bbox[:2]
        planes = _focal_planes(image)
        is_deep = image.dtype != np.uint8
        samples = [self._samples(image(**plane)) for plane in planes] if is_deep or len(planes) > 1 else []
        chosen = sharpest(samples) if samples else 0
        self._bits = bits_in_use(samples[chosen]) if is_deep else 8
        self._levels = [(factor, level(**planes[chosen])) for factor, level in _levels(image).items()]

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        factor, plane = self._levels[level]
        window = self._corner[0] + x * factor, self._corner[1] + y * factor, width * factor, height * factor
        return np.ascontiguousarray(as_eight_bits(self._stored(plane, window, factor), self._bits))

    def _stored(self, plane: Any, window: Window, factor: int = 1) -> np.ndarray:
        """White where nothing was scanned."""
        white, shape = np.iinfo(plane.dtype).max, (window[3] // factor, window[2] // factor, 3)
        with self._lock:
            try:
                part = plane(roi=window)
            except ValueError:  # No tile lies in the window.
                return np.full(shape, white, plane.dtype)
            return part.asarray(fillvalue=white).reshape(shape)

    def _samples(self, plane: Any) -> list[np.ndarray]:
        windows = [
            (x, y, min(_SAMPLE_PX, width), min(_SAMPLE_PX, height))
            for left, top, width, height in (scene.bbox for scene in self._file.scenes.values())
            for x in np.linspace(left, left + max(width - _SAMPLE_PX, 0), _SAMPLES_ACROSS, dtype=int).tolist()
            for y in np.linspace(top, top + max(height - _SAMPLE_PX, 0), _SAMPLES_ACROSS, dtype=int).tolist()
        ]
        return [self._stored(plane, window) for window in windows]


def _levels(image: Any) -> dict[int, Any]:
    """The levels of the pyramid, by the factor that each is reduced by."""
    return {round(image.sizes["X"] / level.sizes["X"]): level for level in image.levels}


def _focal_planes(image: Any) -> list[dict[str, int]]:
    """What selects each depth. Of other axes, such as time, the first place is taken."""
    first = {axis: start for axis, start in zip(image.dims, image.start, strict=True) if axis not in "XYS"}
    if "Z" not in first:
        return [first]
    return [{**first, "Z": first["Z"] + depth} for depth in range(image.sizes["Z"])]


def _open(path: Path) -> Any:
    try:
        from czifile import CziFile
    except ImportError as error:
        raise SlideError(
            f"{path}: is a Zeiss CZI file, which needs MACN's extra `czi`. Run `pip install czifile`."
        ) from error
    return CziFile(path, squeeze=False)
