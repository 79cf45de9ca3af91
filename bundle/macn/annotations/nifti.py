"""Masks in NIfTI files. The first axis is x and varies fastest, so a band of rows is one run of bytes."""

import gzip
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from macn.annotations.masks import Block, read_mask
from macn.annotations.model import Annotations, Frame, Shape
from macn.errors import AnnotationError
from macn.files import atomic
from macn.geometry import grid, rasterize

_BAND_PX = 2**23
_NIFTI1_MAX_SIDE = 2**15 - 1


def read_nifti(path: Path, frame: Frame | None) -> Annotations:
    import nibabel  # Only here, as it imports pydicom, which most commands would wait for in vain.

    # Reopening a compressed file for each band would unpack it from the start each time.
    image: Any = nibabel.load(path, mmap=False, keep_file_open=True)
    if len(image.shape) < 2 or any(side != 1 for side in image.shape[2:]):
        raise AnnotationError(f"it has the shape {image.shape}, not (width, height). Save the duct plane alone.")
    width, height = map(int, image.shape[:2])
    microns = {"micron": 1, "mm": 1_000}.get(image.header.get_xyzt_units()[0], 0)
    mpp = float(image.header.get_zooms()[0]) * microns or None

    def blocks() -> Iterator[Block]:
        for top, rows in _bands(width, height):
            yield 0, top, image.dataobj[:, top : top + rows].reshape(width, rows).T

    return read_mask(blocks(), (width, height), mpp, frame, "NIfTI mask")


def write_nifti(path: Path, shapes: Iterable[Shape], width: int, height: int, step: float, mpp: float) -> None:
    """Write a 0/1 mask of `width` x `height` px, each `step` level-0 px or `mpp` µm wide. `.gz` compresses it."""
    outlines = shapely.STRtree([shape.geometry for shape in shapes])
    with (
        atomic(path) as scratch,
        scratch.open("wb") as raw,
        gzip.GzipFile("", "wb", 6, raw, mtime=0) if path.suffix.lower() == ".gz" else nullcontext(raw) as file,
    ):
        _header(width, height, mpp).write_to(file)
        for top, rows in _bands(width, height):
            near = outlines.query(shapely.box(0, top * step, width * step, (top + rows) * step))
            file.write(rasterize(outlines.geometries[near], grid(0, top * step, step), width, rows).tobytes())


def _bands(width: int, height: int) -> Iterator[tuple[int, int]]:
    rows = max(1, _BAND_PX // width)
    return ((top, min(rows, height - top)) for top in range(0, height, rows))


def _header(width: int, height: int, mpp: float) -> Any:
    import nibabel

    header = nibabel.Nifti1Header() if max(width, height) <= _NIFTI1_MAX_SIDE else nibabel.Nifti2Header()
    header.set_data_dtype(np.uint8)
    header.set_data_shape((width, height))
    header.set_xyzt_units("micron")
    # NIfTI's axes point right and forward. Negated, they are ITK's, in which the mask lies as the slide does.
    to_world = np.diag([-mpp, -mpp, 1, 1])
    header.set_qform(to_world, code="aligned")
    header.set_sform(to_world, code="aligned")
    return header
