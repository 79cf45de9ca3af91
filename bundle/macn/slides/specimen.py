"""The specimen: a slide's tissue, without glass, ink, bubbles, coverslip edges, dust and floaters."""

from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
import shapely
from shapely import MultiPolygon, Polygon

from macn.geometry import grid, outline, polygons_of
from macn.slides.foreign import GAP_UM, find_ink, find_lines, without_debris
from macn.slides.glass import Colour, on_white_glass
from macn.slides.marks import Marks
from macn.slides.masks import Patches, closed, without_holes
from macn.slides.overview import read_overview
from macn.slides.slide import Slide

MAX_HOLE_UM = 320.0
_MIN_SHOWN_UM = 80.0
_SLIDES_REMEMBERED = 32

type Area = Polygon | MultiPolygon


@dataclass(frozen=True)
class Specimen:
    """Outlines are in level-0 pixels, and are empty on a blank slide.

    Attributes:
        outline: what is measured. Fat and lumina are part of it, and neighbouring cores stay apart.
        with_margin: where the networks look. It errs towards glass, so that no duct at the edge is missed.
        left_out: the marks on the slide that are not specimen, but for the smallest specks.
        under_ink: the part of the specimen whose colours can't be judged.
        glass: the colour of the glass.
    """

    outline: Area
    with_margin: Area
    left_out: Area
    under_ink: Area
    glass: Colour


def find_tissue(slide: Slide, tight: bool = False) -> Area:
    """The specimen's outline in level-0 pixels, with a margin unless it is `tight`."""
    specimen = find_specimen(slide)
    return specimen.outline if tight else specimen.with_margin


@lru_cache(_SLIDES_REMEMBERED)
def find_specimen(slide: Slide) -> Specimen:
    overview, step = read_overview(slide)
    overview, glass = on_white_glass(overview)
    mpp = step * slide.mpp
    tissue, foreign, under_ink = _sorted_out(Marks(overview, mpp))
    without_gaps = closed(tissue, MAX_HOLE_UM / 2 / mpp)
    measured = without_gaps & without_holes(tissue)
    # The margin leaves room for simplifying, and for faint edges.
    with_margin = cv2.dilate(without_gaps.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
    rest = Patches.of(closed(foreign & ~measured, GAP_UM / 2 / mpp) & ~measured)
    left_out = rest.where(rest.area * mpp**2 >= _MIN_SHOWN_UM**2)
    return Specimen(
        outline=_traced(_whole_if_a_crop(measured, mpp), slide, step),
        with_margin=_traced(_whole_if_a_crop(with_margin, mpp), slide, step),
        left_out=_traced(left_out, slide, step),
        under_ink=_traced(under_ink & measured, slide, step),
        glass=glass,
    )


def _sorted_out(marks: Marks) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tissue, the other marks, and the part of the slide that lies under ink."""
    ink, under_ink = find_ink(marks)
    marked = marks.anything & ~ink
    tissue = without_debris(marks, marked & ~find_lines(marks, marked))
    return tissue, marks.anything & ~tissue, under_ink


def _whole_if_a_crop(mask: np.ndarray, mpp: float) -> np.ndarray:
    """The edge of a crop of tissue may cut through a lumen, which is then no hole."""
    is_a_crop = mask.mean() >= 0.9 and np.count_nonzero(~mask) * mpp**2 <= MAX_HOLE_UM**2
    return np.ones_like(mask) if is_a_crop else mask


def _traced(mask: np.ndarray, slide: Slide, step: float) -> Area:
    pieces = shapely.simplify([piece for _, piece in outline(mask, grid(0, 0, step))], 0.75 * step)
    polygons = polygons_of(shapely.union_all(shapely.make_valid(pieces)) & shapely.box(0, 0, slide.width, slide.height))
    return polygons[0] if len(polygons) == 1 else MultiPolygon(polygons)
