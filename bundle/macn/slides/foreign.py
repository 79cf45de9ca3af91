"""What is on a slide but is not the specimen: ink, coverslip edges, bubbles, dust and floaters."""

import cv2
import numpy as np

from macn.slides.marks import Marks
from macn.slides.masks import Patches, closed, grown, opened, shrunk

GAP_UM = 40.0  # Marks this close together are one: fat shows only as thin, broken membranes.

# Ink has less grain than either of these: a share of the tissue's, and a limit for dark stains.
_INK_GRAIN_SHARE, _MAX_INK_GRAIN = 0.35, 0.02
_MIN_TISSUE_GRAIN = 0.004
_MIN_INK_ANGLE = np.radians(15)
_MIN_INK_DENSITY = 16  # In 64ths.
_MIN_INK_UM2 = 10_000
_INK_RIM_PX = 6
_INK_REACH_UM = 800

_MAX_LINE_WIDTH_UM, _MIN_LINE_LENGTH_UM = 200, 600
_SPECK_UM, _GREY_SPECK_UM = 40, 300
# A floater has under this share of the largest piece's area. It is below one of the areas, and that far from the rest.
_FLOATER_SHARE = 0.02
_FLOATERS_UM2_AND_UM = ((50_000, 300), (250_000, 1500))


def find_ink(marks: Marks) -> tuple[np.ndarray, np.ndarray]:
    """Where there is only ink to be seen, and where tissue shows through ink."""
    plain_ink = _plain_ink(marks)
    if not plain_ink.any():
        return plain_ink, plain_ink
    # A stroke's soft edge isn't smooth. It is told from tissue beside it by being too thin to stand alone.
    rest = marks.anything & ~grown(plain_ink, _INK_RIM_PX / 2)
    ink = grown(plain_ink, _INK_RIM_PX) & marks.anything & ~opened(closed(rest, 1), _INK_RIM_PX / 2)

    # Tissue under ink is at least as dark as the ink alone, in the channel that the ink darkens most.
    density = marks.density()
    ink_colour = np.median(density[plain_ink], axis=0)
    channel = int(ink_colour.argmax())
    as_dark = density[..., channel] >= 0.8 * ink_colour[channel]
    stretches = Patches.of(opened(as_dark & grown(plain_ink, _INK_REACH_UM / marks.mpp), 3))
    return ink, grown(stretches.where(stretches.count(plain_ink) > 0), 2) & ~ink


def _plain_ink(marks: Marks) -> np.ndarray:
    """Ink is smooth, unlike the tissue in colour, and lies at least in part on glass."""
    grain, density = marks.grain(), marks.density()
    # Near an edge, the grain is that of the edge.
    cells = marks.reddish & shrunk(marks.anything, 3)
    tissue_grain = np.percentile(grain[cells], 80) if cells.any() else 0
    if tissue_grain < _MIN_TISSUE_GRAIN:
        return np.zeros_like(cells)
    is_smooth = grain < min(_INK_GRAIN_SHARE * tissue_grain, _MAX_INK_GRAIN)
    tissue_colour = np.median(density[cells & ~is_smooth], axis=0)
    smooth = opened(is_smooth & marks.anything, 1)
    smooth[smooth] = _could_be_ink(density[smooth], tissue_colour)
    if not smooth.any():
        return smooth
    strokes = Patches.of(grown(smooth, _INK_RIM_PX))
    is_large = strokes.count(smooth) * marks.mpp**2 >= _MIN_INK_UM2
    return smooth & strokes.where(is_large & (strokes.count(~marks.anything) > strokes.span / 2))


def find_lines(marks: Marks, marked: np.ndarray) -> np.ndarray:
    """The edges of coverslips and bubbles, hairs and scratches: long, thin, and not of the tissue's colours."""
    solid = opened(marked, _MAX_LINE_WIDTH_UM / 2 / marks.mpp)
    odd = marked & ~_has_tissue_colour(marks, solid)
    if not odd.any():
        return odd
    # Fat and loose stroma aren't solid, but have the tissue's colours all around.
    has_colour_around = cv2.blur((marked & ~odd).view(np.uint8) * 255, (5, 5)) > 100
    thin = Patches.of(grown(odd & ~solid & ~has_colour_around, 1))
    return marked & thin.where(thin.span * marks.mpp >= _MIN_LINE_LENGTH_UM)


def without_debris(marks: Marks, marked: np.ndarray) -> np.ndarray:
    """The pieces of `marked` that are large enough, of the tissue's colours, and no floaters."""
    pieces = Patches.of(closed(marked, GAP_UM / 2 / marks.mpp))
    area_um2 = pieces.area * marks.mpp**2
    smallest_um = np.where(pieces.share(marks.stained) >= 0.1, _SPECK_UM, _GREY_SPECK_UM)
    kept = area_um2 >= np.minimum(smallest_um**2, marked.size * marks.mpp**2 / 4)
    has_cells = kept & (pieces.share(marks.reddish) >= 0.05)
    if has_cells.any():
        like_tissue = marked & _has_tissue_colour(marks, pieces.where(has_cells) & marked)
        kept &= has_cells | (pieces.count(like_tissue) > pieces.count(marked) / 2)
    largest_um2 = area_um2[kept].max(initial=0)
    for max_um2, distance_um in _FLOATERS_UM2_AND_UM:
        is_small = area_um2 < min(max_um2, _FLOATER_SHARE * largest_um2)
        if (kept & is_small).any():
            near = grown(pieces.where(kept & ~is_small), distance_um / marks.mpp)
            kept &= ~is_small | (pieces.count(near) > 0)
    return pieces.where(kept)


def _has_tissue_colour(marks: Marks, tissue: np.ndarray) -> np.ndarray:
    """The tissue's colours are those among and beside its cells. Without any cells, every colour is."""
    sample = tissue & marks.stained & (cv2.blur(marks.reddish.view(np.uint8) * 255, (5, 5)) > 75)
    return marks.stained & marks.has_hue_of(sample) if sample.any() else marks.stained


def _could_be_ink(densities: np.ndarray, tissue_colour: np.ndarray) -> np.ndarray:
    """Not faint, and either of another hue than the tissue or twice as dark."""
    densities = densities.astype(np.float32)
    strength, tissue_strength = np.linalg.norm(densities, axis=1), np.linalg.norm(tissue_colour)
    other_hue = densities @ tissue_colour < np.cos(_MIN_INK_ANGLE) * strength * tissue_strength
    return (strength >= _MIN_INK_DENSITY) & (other_hue | (strength > 2 * tissue_strength))
