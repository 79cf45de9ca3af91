"""Tiled pyramidal TIFFs that OpenSlide, QuPath and tifffile open. They carry a scale and nothing from the scanner."""

import math
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import shapely
from shapely import Polygon
from tifffile import TiffWriter

from macn.files import atomic
from macn.geometry import grid, rasterize

_LEVEL_FACTOR = 4
_MASK_TILE_PX = 512
_SLIDE_TILE_PX = 256

# The tiles of a level, row by row, from its downsample, width and height.
_Tiles = Callable[[int, int, int], Iterator[Any]]


def write_mask(
    path: str | Path,
    polygons: Sequence[tuple[int, Polygon]],
    width: int,
    height: int,
    step: float,
    mpp: float,
    notices: Sequence[str] = (),
) -> None:
    """Write (value, polygon) pairs, later over earlier, as a lossless uint8 image of `width` x `height` pixels.

    Polygons are in level-0 pixels. One pixel of the mask is `step` level-0 pixels, and `mpp` µm, wide.
    """
    side = _MASK_TILE_PX
    tree = shapely.STRtree([polygon for _, polygon in polygons])
    empty = zlib.compress(bytes(side * side))

    def tile(x: float, y: float, pixel: float) -> bytes:
        near = np.sort(tree.query(shapely.box(x, y, x + side * pixel, y + side * pixel)))
        if not len(near):
            return empty
        values = np.zeros((side, side), np.uint8)
        for value, run in groupby((polygons[i] for i in near), key=lambda pair: pair[0]):
            values[rasterize([polygon for _, polygon in run], grid(x, y, pixel), side, side)] = value
        return zlib.compress(values.tobytes())

    def tiles(downsample: int, columns: int, rows: int) -> Iterator[bytes]:
        pixel = step * downsample
        return (tile(x * pixel, y * pixel, pixel) for y in range(0, rows, side) for x in range(0, columns, side))

    description = " ".join(notices).encode("ascii", "replace") or None
    _write_pyramid(
        path, tiles, (height, width), mpp, side, photometric="minisblack", compression="zlib", description=description
    )


def write_slide(path: str | Path, rgb: np.ndarray, mpp: float) -> None:
    """Write a uint8 (height, width, 3) image as a pyramid of JPEG tiles."""
    side = _SLIDE_TILE_PX

    def tiles(downsample: int, columns: int, rows: int) -> Iterator[np.ndarray]:
        level = _padded(rgb, downsample)
        level = _padded(cv2.resize(level, (columns, rows), interpolation=cv2.INTER_AREA), side)
        return (level[y : y + side, x : x + side] for y in range(0, rows, side) for x in range(0, columns, side))

    _write_pyramid(
        path, tiles, rgb.shape, mpp, side, photometric="rgb", compression="jpeg", compressionargs={"level": 90}
    )


def _padded(rgb: np.ndarray, multiple: int) -> np.ndarray:
    # Repeating the edge, since JPEG would smear a black margin into the image.
    return cv2.copyMakeBorder(rgb, 0, -rgb.shape[0] % multiple, 0, -rgb.shape[1] % multiple, cv2.BORDER_REPLICATE)


def _write_pyramid(
    path: str | Path, tiles: _Tiles, shape: tuple[int, ...], mpp: float, side: int, **codec: Any
) -> None:
    downsamples = [1]
    while max(shape[:2]) > 2 * side * downsamples[-1]:
        downsamples.append(downsamples[-1] * _LEVEL_FACTOR)
    with atomic(Path(path)) as scratch, TiffWriter(scratch, bigtiff=math.prod(shape) > 2**32) as tiff:
        for downsample in downsamples:
            rows, columns = (math.ceil(size / downsample) for size in shape[:2])
            tiff.write(
                tiles(downsample, columns, rows),
                shape=(rows, columns, *shape[2:]),
                dtype=np.uint8,
                tile=(side, side),
                subfiletype=int(downsample > 1),
                resolution=(1e4 / (mpp * downsample),) * 2,
                resolutionunit="centimeter",
                software="macn",
                metadata=None,
                maxworkers=1,
                **codec,
            )
