"""Masks in PNG files."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from macn.annotations import limits
from macn.annotations.masks import BLOCK_PX, Block, read_mask
from macn.annotations.model import Annotations, Frame


def read_png(path: Path, frame: Frame | None) -> Annotations:
    # `Image.open` would apply Pillow's own size limit, which is below that of a biopsy's mask.
    with PngImageFile(path) as image:
        limits.check_decoded(*image.size)
        return read_mask(_blocks(image), image.size, None, frame, "PNG mask")


def _blocks(image: PngImageFile) -> Iterator[Block]:
    for y in range(0, image.height, BLOCK_PX):
        for x in range(0, image.width, BLOCK_PX):
            yield x, y, np.asarray(image.crop((x, y, min(x + BLOCK_PX, image.width), min(y + BLOCK_PX, image.height))))
