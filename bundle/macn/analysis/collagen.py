"""Collagen on a blue or green trichrome: whether a specimen is one, and where its fibres are."""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine
from shapely import Geometry, Polygon, STRtree

from macn.geometry import grid, merge, outline, rasterize, squares
from macn.slides import Slide, Specimen, read_tissue
from macn.slides.glass import whitened
from macn.slides.masks import grown, opened
from macn.stains import optical_density

_MPP = 2.0
_SAMPLE_PX, _SAMPLES = 256, 32
# The rim of a specimen may carry the blue or green ink of the cutting room.
_RIM_UM = 50
_MAP_FACTOR, _MIN_MAP_SHARE, _MIN_MAP_CELLS = 4, 0.2, 4
_LINK_CELLS, _MIN_LINKED_CELLS, _FAINTER_HUE = 4, 6, 0.025

_MIN_DENSITY = 0.2
# A hue is red's part of the red and green density. Cytoplasm has 0.2 to 0.38; aniline blue and light green, up to 0.7.
_MAX_CELL_HUE, _BLUE_HUE, _DEEP_HUE, _GREEN_HUE = 0.44, 0.42, 0.5, 0.55
_MIN_HUE_STEP = 0.08
# Shadows and pigment can have such a hue too, but they absorb blue nearly as much as red.
_RED_TO_BLUE, _PALE_RED_TO_BLUE = 1.3, 1.15
_MIN_FIBRE_SHARE, _MIN_CELL_SHARE = 0.003, 0.05
_SOLID_RADIUS_UM = 6


@dataclass(frozen=True)
class Stain:
    """What a specimen's colours say. A pixel whose hue is above `collagen_hue` is collagen."""

    is_trichrome: bool
    collagen_hue: float = _BLUE_HUE


@dataclass(frozen=True)
class Collagen:
    """`share` is of the measured area. `outline` is where fibres are dense, at 8 µm, in level-0 pixels."""

    share: float
    outline: Geometry


def judge_stain(slide: Slide, specimen: Specimen) -> Stain:
    """A trichrome has blue or green fibres among red or brown cells.

    In H&E the blue is in nuclei, which are small and darker than the cells. An immunostain has no red cells.
    """
    density, is_solid = _sampled(slide, specimen)
    red, green, blue = density.T
    hue = red / np.maximum(red + green, 1e-6)
    is_fibre = _is_fibre(red, green, blue, _BLUE_HUE, _RED_TO_BLUE)
    is_cell = ~is_fibre & (hue < _MAX_CELL_HUE)
    if not is_fibre.any() or not is_cell.any():
        return Stain(False)
    # Brown among blue is an immunostain on haematoxylin.
    has_green_fibres = np.median(blue[is_fibre] / green[is_fibre].clip(1e-6)) > 0.85
    has_cells = np.mean(is_cell & (has_green_fibres | (green > 0.8 * blue))) > _MIN_CELL_SHARE

    cell_hue = float(np.median(hue[is_cell]))
    stands_out = is_fibre & (hue > cell_hue + _MIN_HUE_STEP)
    pale_share = np.mean(stands_out & (green < 1.1 * np.median(green[is_cell])))
    has_pale_fibres = pale_share > max(_MIN_FIBRE_SHARE, 2 / 3 * stands_out.mean())
    has_fibres = has_pale_fibres or is_solid.mean() > 2 * _MIN_FIBRE_SHARE
    # A thin septum shares its pixels with the cells beside it, so the line is drawn halfway between the two hues.
    halfway = (cell_hue + float(np.median(hue[is_fibre]))) / 2
    return Stain(bool(has_cells and has_fibres), max(min(halfway, _BLUE_HUE), cell_hue + _MIN_HUE_STEP / 2))


def measure_collagen(slide: Slide, area: Geometry, specimen: Specimen, stain: Stain) -> Collagen:
    fibre_px, dense_parts, faint_parts = 0, [], []
    step = _MPP / slide.mpp
    for to_slide, rgb in read_tissue(slide, area, _MPP):
        side = len(rgb)
        near = shapely.clip_by_rect(area, *(to_slide @ (0, 0)), *(to_slide @ (side, side)))
        inside = rasterize([near], to_slide, side, side)
        red, green, blue = cv2.split(optical_density(whitened(rgb, specimen.glass)))
        fibres = inside & _is_fibre(red, green, blue, stain.collagen_hue, _PALE_RED_TO_BLUE)
        fibre_px += int(np.count_nonzero(fibres))
        dense = _on_the_map(fibres)
        faint = _on_the_map(inside & _is_fibre(red, green, blue, stain.collagen_hue - _FAINTER_HUE, 1))
        # In whole cells of the map, so that parts join exactly.
        x, y = np.round(~Affine.scale(step * _MAP_FACTOR) @ (to_slide.c, to_slide.f))
        to_map = grid(x, y, 1)
        dense_parts += [part for _, part in outline(dense, to_map)]
        faint_parts += [part for _, part in outline(faint & ~dense & grown(dense, _LINK_CELLS), to_map)]
    share = fibre_px * step**2 / area.area if area.area else 0.0
    in_cells = shapely.MultiPolygon(_linked(merge(dense_parts), faint_parts))
    return Collagen(min(share, 1.0), shapely.transform(in_cells, lambda points: points * step * _MAP_FACTOR))


def _on_the_map(fibres: np.ndarray) -> np.ndarray:
    size = (len(fibres) // _MAP_FACTOR,) * 2
    return cv2.resize(fibres.astype(np.float32), size, interpolation=cv2.INTER_AREA) > _MIN_MAP_SHARE


def _linked(dense: list[Polygon], faint: list[Polygon]) -> list[Polygon]:
    """Where a septum thins out among the cells it only tints them. A short, straight stretch of that is a link."""
    dense = [part for part in dense if part.area >= _MIN_MAP_CELLS]
    large = STRtree([part for part in dense if part.area >= _MIN_LINKED_CELLS])
    if not len(large) or not faint:
        return dense
    first, second = large.query(large.geometries, "dwithin", 2 * _LINK_CELLS)
    gaps = shapely.shortest_line(large.geometries[first[first < second]], large.geometries[second[first < second]])
    tinted, links = STRtree(faint), []
    for gap in gaps:
        near = shapely.union_all(tinted.geometries[tinted.query(gap, "dwithin", 2)]).buffer(1.5, quad_segs=2)
        if near.covers(gap):
            links.append(gap.buffer(0.5, cap_style="square"))
    return merge([*dense, *links])


def _is_fibre(red: np.ndarray, green: np.ndarray, blue: np.ndarray, min_hue: float, red_to_blue: float) -> np.ndarray:
    is_blue = (red > min_hue * (red + green)) & (red > red_to_blue * blue)
    return (red > _MIN_DENSITY) & (is_blue | (red > _GREEN_HUE * (red + green)))


def _sampled(slide: Slide, specimen: Specimen) -> tuple[np.ndarray, np.ndarray]:
    """The optical densities of stained pixels from all over the specimen, and which lie in solid blue or green."""
    tissue = specimen.outline.difference(specimen.under_ink)
    glass = shapely.box(0, 0, slide.width, slide.height).difference(tissue).simplify(_RIM_UM / 5 / slide.mpp)
    inner = tissue.difference(glass.buffer(_RIM_UM / slide.mpp, quad_segs=1))
    inner, step = inner if inner.area > tissue.area / 10 else tissue, _MPP / slide.mpp
    places = squares(inner, _SAMPLE_PX * step)
    densities, solid = [np.empty((0, 3), np.float32)], [np.empty(0, bool)]
    for square in places[:: len(places) // _SAMPLES + 1]:
        x, y = square.bounds[:2]
        density = optical_density(whitened(slide.read(x, y, _SAMPLE_PX, _SAMPLE_PX, _MPP), specimen.glass))
        red, green, blue = cv2.split(density)
        counts = rasterize([shapely.clip_by_rect(inner, *square.bounds)], grid(x, y, step), _SAMPLE_PX, _SAMPLE_PX)
        counts &= cv2.max(red, green) > _MIN_DENSITY
        densities.append(density[counts])
        solid.append(opened(_is_fibre(red, green, blue, _DEEP_HUE, _RED_TO_BLUE), _SOLID_RADIUS_UM / _MPP)[counts])
    return np.concatenate(densities), np.concatenate(solid)
