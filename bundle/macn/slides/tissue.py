"""Where a slide holds tissue. Thresholds are fixed against the colour of glass, so tissue is never split in two."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache, reduce

import cv2
import numpy as np
import shapely
from affine import Affine
from shapely import Geometry, MultiPolygon, Polygon

from macn.geometry import grid, outline, polygons_of, squares
from macn.slides.plain import MAX_UNTILED_PIXELS
from macn.slides.slide import Slide
from macn.slides.tiff import TiffReader

PRECISION_UM = 8.0
MAX_HOLE_UM = 320.0
_MAX_OVERVIEW_PIXELS = 16_000_000
_BLOCK_PX = 2048
_TISSUE_BLOCK_PX = 256

# Specks smaller than a square of this side are dust. Those without any stain may be larger.
_SPECK_UM = 40.0
_GREY_SPECK_UM = 300.0
_GAP_UM = 40.0  # Marks this close together are one speck: fat shows only as thin, broken membranes.

# In 8-bit grey levels.
_MIN_TINT = 7  # Stain darkens one channel this much more than another.
_MIN_SHADE = 30  # Anything this much darker than glass is more than uneven lighting.
_MAX_BLACK = 16
_MIN_GLASS = 170
_MAX_GLASS_TINT = 24
_MAX_GLASS_PINK = 5  # Glass may be well yellowed, but hardly the colour of a stain.
_MAX_GLASS_BLUE_OR_GREEN = 10
_MAX_GLASS_GRAIN = 4


def find_tissue(slide: Slide, tight: bool = False) -> Polygon | MultiPolygon:
    """The tissue's outline in level-0 pixels, small holes filled; empty for a blank slide.

    It errs towards glass, so that no duct is missed. A `tight` outline is for measuring: it has no margin, and keeps
    neighbouring cores apart.
    """
    marked, mask, step = _tissue_masks(slide)
    mpp = step * slide.mpp
    if tight:
        contours, _ = cv2.findContours(marked, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        mask = mask & cv2.drawContours(marked.copy(), contours, -1, 1, cv2.FILLED)
    else:
        mask = cv2.dilate(mask, np.ones((3, 3), np.uint8))  # Room for simplifying, and for faint edges.
    if mask.mean() >= 0.9 and np.count_nonzero(mask == 0) * mpp**2 <= MAX_HOLE_UM**2:
        mask[:] = 1  # A crop of tissue whose edge cuts through a lumen.
    pieces = shapely.simplify([piece for _, piece in outline(mask, grid(0, 0, step))], 0.75 * step)
    tissue = shapely.union_all(shapely.make_valid(pieces)) & shapely.box(0, 0, slide.width, slide.height)
    polygons = polygons_of(tissue)
    return polygons[0] if len(polygons) == 1 else MultiPolygon(polygons)


def read_tissue(slide: Slide, tissue: Geometry, mpp: float) -> Iterator[tuple[Affine, np.ndarray]]:
    """Pictures that tile the tissue at `mpp`, each with the map from its pixels to the slide's."""
    step = mpp / slide.mpp
    for square in squares(tissue, _TISSUE_BLOCK_PX * step):
        x, y = square.bounds[:2]
        yield grid(x, y, step), slide.read(x, y, _TISSUE_BLOCK_PX, _TISSUE_BLOCK_PX, mpp)


@lru_cache(maxsize=1)
def _tissue_masks(slide: Slide) -> tuple[np.ndarray, np.ndarray, float]:
    """The tissue as it is and with its gaps closed, and the masks' step. A result needs both outlines in turn."""
    overview, step = _overview(slide)
    stained, shaded = _marks(overview)
    del overview
    marked = _without_dust(stained, shaded, step * slide.mpp)
    return marked, _close(marked, MAX_HOLE_UM / 2 / (step * slide.mpp)), step


def _overview(slide: Slide) -> tuple[np.ndarray, float]:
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


def _marks(overview: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which pixels are stained, and which are dark whatever their colour. Black, unscanned areas are neither."""
    black = cv2.inRange(overview, (0,) * 3, (_MAX_BLACK,) * 3)
    scanned = cv2.dilate(black, np.ones((5, 5), np.uint8)) == 0
    absorbed = [cv2.subtract(glass, cv2.extractChannel(overview, i)) for i, glass in enumerate(_glass(overview))]
    most, least = reduce(np.maximum, absorbed), reduce(np.minimum, absorbed)
    # Grey dust on tinted glass darkens the channels unequally too, in proportion to its darkness.
    return scanned & (most - least >= _MIN_TINT + least // 8), scanned & (most >= _MIN_SHADE)


def _glass(overview: np.ndarray) -> list[float]:
    """The colour of bright, smooth, nearly grey areas; white if there are hardly any."""
    stride = max(round(math.sqrt(overview.size / 1e6)), 1)
    grain = cv2.morphologyEx(cv2.extractChannel(overview, 1), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    sample = overview[::stride, ::stride].astype(np.int16)
    red, green, blue = sample.transpose(2, 0, 1)
    darkest, brightest = sample.min(axis=2), sample.max(axis=2)
    scanned = (darkest < 254) & (brightest > _MAX_BLACK)  # Pure white is fill, which may lie beside darker glass.
    glass = (
        scanned
        & (grain[::stride, ::stride] <= _MAX_GLASS_GRAIN)
        & (darkest >= _MIN_GLASS)
        & (brightest - darkest <= _MAX_GLASS_TINT)
        & (np.minimum(red, blue) - green <= _MAX_GLASS_PINK)
        & (np.maximum(green, blue) - red <= _MAX_GLASS_BLUE_OR_GREEN)
    )
    if glass.sum() <= 0.02 * scanned.sum():
        return [255.0] * 3
    return np.median(sample[glass], axis=0).round().tolist()


def _without_dust(stained: np.ndarray, shaded: np.ndarray, mpp: float) -> np.ndarray:
    specks = _close((stained | shaded).view(np.uint8), _GAP_UM / 2 / mpp)
    count, labels, statistics, _ = cv2.connectedComponentsWithStats(specks)
    area = statistics[:, cv2.CC_STAT_AREA]
    has_stain = np.bincount(labels[stained], minlength=count) >= 0.1 * area
    smallest = np.minimum((np.where(has_stain, _SPECK_UM, _GREY_SPECK_UM) / mpp) ** 2, specks.size / 4)
    keep = area >= smallest
    keep[0] = False
    return keep[labels].view(np.uint8)


def _close(mask: np.ndarray, radius_px: float) -> np.ndarray:
    """Fill whatever a disc can't enter. The image is taken to go on past its edges as it ends."""
    margin = math.ceil(radius_px) + 1
    padded = cv2.copyMakeBorder(mask, *[margin] * 4, cv2.BORDER_REPLICATE)
    grown = cv2.distanceTransform(1 - padded, cv2.DIST_L2, cv2.DIST_MASK_5) <= radius_px
    closed = cv2.distanceTransform(grown.view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5) > radius_px
    return closed[margin:-margin, margin:-margin].view(np.uint8) | mask
