"""A slide that can be read at any place and scale."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from macn.errors import ScaleError, SlideError
from macn.slides.backends import open_readers
from macn.slides.header import Header, read_header
from macn.slides.resampling import resample

# A level this little coarser than the wanted scale is enlarged; the next finer one costs up to 16 times as much.
_LEVEL_TOLERANCE = 1.03
_MAX_WINDOW_PX = 4096


def open_slide(path: str | Path, mpp: float | None = None, backend: str | None = None) -> Slide:
    """Check a slide's header and scale. A given `mpp` overrides the file's; a given `backend`, the best one."""
    header = read_header(path, mpp)
    if header.mpp is None:
        raise ScaleError(
            f"{header.path}: {header.mpp_problem}. Give the µm per pixel with --mpp, or in the manifest's `mpp` column "
            "(about 0.25 for a 40x scan, 0.5 for 20x)."
        )
    if backend is not None and backend not in header.backends:
        raise SlideError(
            f"{header.path}: the backend '{backend}' is not installed, or not known to read this file rightly. "
            f"Use {' or '.join(header.backends)}."
        )
    return Slide(header, header.mpp, backend or header.backend)


@dataclass(frozen=True)
class Slide:
    """A description of a slide that holds no open file, so it can be pickled, forked and shared between threads."""

    header: Header
    mpp: float
    backend: str

    @property
    def path(self) -> Path:
        return self.header.path

    @property
    def width(self) -> int:
        return self.header.width

    @property
    def height(self) -> int:
        return self.header.height

    @property
    def mpp_source(self) -> str:
        return str(self.header.mpp_source)

    @property
    def origin(self) -> tuple[int, int]:
        """The level-0 pixel that QuPath calls (0, 0)."""
        return self.header.origin

    def size_at(self, mpp: float) -> tuple[int, int]:
        step = mpp / self.mpp
        return max(1, round(self.width / step)), max(1, round(self.height / step))

    def level_for(self, mpp: float) -> int:
        """The coarsest stored level that has the detail of `mpp`."""
        limit = mpp / self.mpp * _LEVEL_TOLERANCE
        return max((i for i, level in enumerate(self.header.levels) if level.downsample <= limit), default=0)

    def read(self, x: float, y: float, width: int, height: int, mpp: float) -> np.ndarray:
        """uint8 (height, width, 3) at `mpp`, its top-left corner at level-0 (x, y). White where nothing was scanned."""
        if width < 1 or height < 1 or not mpp > 0:
            raise ValueError(f"Can't read {width} x {height} pixels at {mpp} µm per pixel: all must be positive.")
        level = self.level_for(mpp)
        downsample = self.header.levels[level].downsample
        x, y, ratio = float(x) / downsample, float(y) / downsample, mpp / self.mpp / downsample
        source = partial(self._read_level, level)
        side = max(int(_MAX_WINDOW_PX / max(ratio, 1)), 1)
        if max(width, height) <= side:
            return resample(source, x, y, width, height, ratio)
        pixels = np.empty((height, width, 3), np.uint8)
        for top in range(0, height, side):
            for left in range(0, width, side):
                part = pixels[top : top + side, left : left + side]
                part[:] = resample(source, x + left * ratio, y + top * ratio, part.shape[1], part.shape[0], ratio)
        return pixels

    def _read_level(self, index: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        # Backends differ outside the image, so they are only asked for what lies inside.
        level = self.header.levels[index]
        left, top = max(x, 0), max(y, 0)
        right, bottom = min(x + width, level.width), min(y + height, level.height)
        if left >= right or top >= bottom:
            return np.full((height, width, 3), 255, np.uint8)
        try:
            inside = open_readers.get(self.header, self.backend).read(index, left, top, right - left, bottom - top)
        except Exception as error:  # Each codec has exceptions of its own.
            open_readers.drop(self.header, self.backend)  # After one error, OpenSlide fails every read.
            x0, y0, x1, y1 = (round(edge * level.downsample) for edge in (left, top, right, bottom))
            raise SlideError(
                f"{self.path}: the pixels between ({x0}, {y0}) and ({x1}, {y1}) can't be read ({error}). "
                "The file may be damaged: copy it again, or rescan the slide."
            ) from error
        margins = top - y, y + height - bottom, left - x, x + width - right
        return cv2.copyMakeBorder(inside, *margins, cv2.BORDER_CONSTANT, value=(255,) * 3) if any(margins) else inside
