"""Tracing a mask into ducts a block at a time, whatever file it comes from."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import shapely
from shapely import Polygon, affinity

from macn.annotations import limits
from macn.annotations.model import DUCT, Annotations, Frame, Shape
from macn.annotations.outlines import joined
from macn.errors import AnnotationError
from macn.geometry import grid, merge, outline, polygons_of

Block = tuple[int, int, np.ndarray]
"""The x and y of a corner in the mask, and the pixels from there on: (rows, columns), perhaps with channels."""

BLOCK_PX = 1024

_MAX_PATCHES_AN_INSTANCE = 4  # on average
_REMEDY = "Save the mask without loss, with 0 for background and 1, 255 or an instance number for ducts."


def read_mask(
    blocks: Iterable[Block], size: tuple[int, int], mpp: float | None, frame: Frame | None, format: str
) -> Annotations:
    """The ducts in a mask of `size` (width, height), whose file states `mpp`."""
    if size[0] * size[1] > limits.MAX_MASK_PIXELS:
        raise AnnotationError(f"the mask has more than {limits.MAX_MASK_PIXELS:,} px. Check the file.")
    step = _step(size, mpp, frame)
    objects = _objects(_trace(blocks))
    if frame and step != 1:
        # The last row and column may reach past the slide.
        slide = shapely.box(0, 0, frame.width, frame.height)
        objects = [polygons_of(affinity.scale(joined(parts), step, step, origin=(0, 0)) & slide) for parts in objects]
    return Annotations(tuple(Shape(DUCT, joined(parts)) for parts in objects if parts), {}, format)


def _step(size: tuple[int, int], mpp: float | None, frame: Frame | None) -> float:
    """The width of a mask pixel in level-0 pixels."""
    if frame is None or size == (frame.width, frame.height):
        return 1.0
    if mpp and frame.mpp:
        # Files store their scale rounded.
        step = float(f"{mpp / frame.mpp:.6g}")
        if all(abs(n * step - full) <= step + 1 for n, full in zip(size, (frame.width, frame.height), strict=True)):
            return step
    remedy = (
        "Its axes look swapped: transpose it."
        if size == (frame.height, frame.width)
        else "Save it at the slide's size, or as a TIFF that states its µm/px and covers the whole slide."
    )
    raise AnnotationError(
        f"the mask is {_size(*size, mpp)}, but the slide is {_size(frame.width, frame.height, frame.mpp)}. {remedy}"
    )


def _size(width: int, height: int, mpp: float | None) -> str:
    return f"{width}x{height} px" + (f" at {mpp:.4g} µm/px" if mpp else "")


def _trace(blocks: Iterable[Block]) -> dict[int, list[Polygon]]:
    """The pieces of each value, still cut at the blocks' borders."""
    pieces: dict[int, list[Polygon]] = defaultdict(list)
    vertices = 0
    for left, top, pixels in blocks:
        for y in range(0, pixels.shape[0], BLOCK_PX):
            for x in range(0, pixels.shape[1], BLOCK_PX):
                block = pixels[y : y + BLOCK_PX, x : x + BLOCK_PX]
                if not block.any():
                    continue
                values = _values(block)
                vertices += _corners(values)
                limits.check_vertices(vertices)
                for value, polygon in outline(values, grid(left + x, top + y, 1)):
                    pieces[value].append(polygon)
    return pieces


def _values(block: np.ndarray) -> np.ndarray:
    if not (block.min() >= 0 and block.max() < 2**31) or (block.dtype.kind == "f" and (block % 1).any()):
        raise AnnotationError(f"its values are not all whole numbers from 0 to {2**31 - 1:,}. {_REMEDY}")
    if block.ndim == 3:
        has_alpha = block.shape[2] in (2, 4)
        colour = np.where(block[..., -1:] != 0, block[..., :-1], 0) if has_alpha else block
        if (colour != colour[..., :1]).any():
            raise AnnotationError(f"it is a colour picture, not a mask. {_REMEDY}")
        block = colour[..., 0]
    return block.astype(np.int32)


def _corners(values: np.ndarray) -> int:
    """About how many vertices tracing would give, found far sooner."""
    corners = int(np.count_nonzero(np.diff(np.diff(values, axis=0), axis=1)))
    if corners > max(10_000, values.size // 4):
        raise AnnotationError(f"its values change from pixel to pixel, as in a picture or in noise. {_REMEDY}")
    return corners


def _objects(pieces: dict[int, list[Polygon]]) -> list[list[Polygon]]:
    """Each object's parts: one object a number, or, if there is only one number, one a connected patch."""
    if len(pieces) == 1:
        patches = merge(*pieces.values())
        return [[patch] for patch in sorted(patches, key=lambda patch: (patch.bounds[1], patch.bounds[0]))]
    areas = {value: shapely.area(polygons).sum() for value, polygons in pieces.items()}
    if max(areas, default=0) == 255 and areas[255] > sum(areas.values()) / 2:
        raise AnnotationError(f"it has greys besides 0 and 255, as smoothing or JPEG leaves them. {_REMEDY}")
    objects = [merge(pieces[value]) for value in sorted(pieces)]
    if (count := sum(map(len, objects))) > _MAX_PATCHES_AN_INSTANCE * len(objects):
        raise AnnotationError(
            f"its {len(objects)} values make {count} separate patches, so they look like classes, not instances. "
            "Save the duct class alone."
        )
    return objects
