"""Reading all of a slide at low power, or all of its tissue block by block."""

import math
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from affine import Affine
from shapely import Geometry

from macn.geometry import grid, squares
from macn.slides.plain import MAX_UNTILED_PIXELS
from macn.slides.slide import Slide
from macn.slides.tiff import TiffReader

PRECISION_UM = 8.0
_MAX_OVERVIEW_PIXELS = 16_000_000
_BLOCK_PX = 2048
_TISSUE_BLOCK_PX = 256


def read_overview(slide: Slide) -> tuple[np.ndarray, float]:
    """The whole slide at about `PRECISION_UM`, and how many level-0 pixels one of its pixels spans."""
    mpp = max(PRECISION_UM, slide.mpp * math.sqrt(slide.width * slide.height / _MAX_OVERVIEW_PIXELS))
    index = slide.level_for(mpp * 1.25)
    level = slide.header.levels[index]
    factor = max(round(mpp / slide.mpp / level.downsample), 1)
    step = factor * level.downsample
    overview = np.empty((math.ceil(level.height / factor), math.ceil(level.width / factor), 3), np.uint8)
    # Without a coarse level, decoding the empty part of a canvas would take most of the time.
    skim = "tifffile" in slide.header.backends and level.width * level.height > MAX_UNTILED_PIXELS
    tiles = TiffReader(slide.path) if skim else None
    side = max(_BLOCK_PX // factor, 1)
    for top in range(0, overview.shape[0], side):
        for left in range(0, overview.shape[1], side):
            block = overview[top : top + side, left : left + side]
            height, width = block.shape[:2]
            flat = None
            if tiles:
                with suppress(Exception):  # A bad tile is reported, with its position, by the read below.
                    flat = tiles.flat_colour(index, left * factor, top * factor, width * factor, height * factor)
            block[:] = slide.read(left * step, top * step, width, height, step * slide.mpp) if flat is None else flat
    return overview, step


def read_tissue(slide: Slide, tissue: Geometry, mpp: float) -> Iterator[tuple[Affine, np.ndarray]]:
    """Pictures that tile the tissue at `mpp`, each with the map from its pixels to the slide's."""
    step = mpp / slide.mpp
    for square in squares(tissue, _TISSUE_BLOCK_PX * step):
        x, y = square.bounds[:2]
        yield grid(x, y, step), slide.read(x, y, _TISSUE_BLOCK_PX, _TISSUE_BLOCK_PX, mpp)
