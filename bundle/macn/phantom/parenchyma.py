"""Plates of hepatocytes, the sinusoids between them, and fat."""

from dataclasses import replace

import cv2
import numpy as np
import shapely

from macn.geometry import polygons_of
from macn.phantom.canvas import EMPTY, Canvas, vary
from macn.phantom.cells import lymphocytes, red_cells, round_nuclei, spindle_nuclei
from macn.phantom.curves import along, angle_of, heading, scatter
from macn.phantom.layout import Layout

CELL_UM = 21
CYTOPLASM = (104, 11, 15)
MEMBRANE = (132, 22, 30)
SINUSOID_LINING = (92, 34, 20)
WISP = (45, 78, 12)
PLASMA = (13, 5, 2)


def paint_parenchyma(canvas: Canvas, layout: Layout, fat: float) -> None:
    rng = canvas.rng
    surroundings = layout.tissue.simplify(5).buffer(CELL_UM)
    seeds = shapely.multipoints(scatter(rng, surroundings, CELL_UM, jitter=0.33))
    cells = shapely.get_parts(shapely.voronoi_polygons(seeds))
    # The outermost cells of a Voronoi diagram are unbounded.
    cells = cells[shapely.length(cells) < 6 * CELL_UM]
    corners, owners = shapely.get_coordinates(cells, return_index=True)
    borders = np.stack([corners[:-1], corners[1:]], axis=1)[owners[:-1] == owners[1:]]
    borders = borders[borders[:, 0, 0] < borders[:, 1, 0]]
    centres = shapely.get_coordinates(shapely.centroid(cells))

    with canvas.inside(layout.tissue, CYTOPLASM) as layer:
        layer.polygons(np.split(corners, np.flatnonzero(np.diff(owners)) + 1), vary(rng, CYTOPLASM, len(cells), 0.1))
        _paint_glycogen(layer, centres)
        layer.mottle((7, 0.1), (1.8, 0.2))
        layer.strokes(borders, 0.8, vary(rng, MEMBRANE, len(borders)))
        _paint_sinusoids(layer, _sinusoids(layer, borders, layout))
        nucleated = centres[rng.random(len(centres)) < 0.72]
        nucleated += rng.normal(0, 1.3, nucleated.shape)
        round_nuclei(layer, nucleated, 3.8, rng.uniform(0, np.pi, len(nucleated)))
        _paint_wisps(layer, layout)
        _paint_fat(layer, centres, fat)
        layer.crinkle(5, 0.8)


def _paint_glycogen(canvas: Canvas, centres: np.ndarray) -> None:
    """Pale flecks where glycogen was washed out."""
    rng = canvas.rng
    flecks = np.repeat(centres, rng.poisson(rng.uniform(3, 8) * rng.exponential(1, len(centres))), axis=0)
    dyes = 0.7 * vary(rng, CYTOPLASM, len(flecks), 0.2)
    canvas.ellipses(flecks + rng.normal(0, 3.8, flecks.shape), rng.uniform(0.7, 1.9, len(flecks)), dyes)


def _sinusoids(canvas: Canvas, borders: np.ndarray, layout: Layout) -> np.ndarray:
    """The cell borders that open into sinusoids: mostly those that point at the nearest tract or central vein."""
    hubs = shapely.centroid([site.outline for site in layout.sites] or [layout.tissue])
    middles = borders.mean(axis=1)
    nearest = shapely.get_coordinates(hubs)[shapely.STRtree(hubs).nearest(shapely.points(middles))]
    alignment = np.abs(np.cos(angle_of(borders[:, 1] - borders[:, 0]) - angle_of(nearest - middles)))
    return borders[alignment + canvas.rng.normal(0, 0.2, len(borders)) > 0.72]


def _paint_sinusoids(canvas: Canvas, sinusoids: np.ndarray) -> None:
    rng = canvas.rng
    # Blurring and thresholding rounds the channels' corners, and pinches the narrow ones shut.
    channels = replace(canvas, pixels=np.zeros(canvas.pixels.shape[:2], np.uint8))
    widths = rng.uniform(2.7, 3.5) * rng.lognormal(0, 0.25, len(sinusoids))
    channels.strokes(sinusoids, widths, 255)
    openness = cv2.multiply(canvas.blurred(channels.pixels, 2), canvas.noise(7, 0.25), scale=1 / 128)
    levels = np.arange(256)
    cells_left = np.interp(levels, (85, 115), (255, 0)).astype(np.uint8)
    profile = [
        np.interp(levels, (85, 115, 165), amounts) for amounts in zip(EMPTY, SINUSOID_LINING, PLASMA, strict=True)
    ]
    cv2.multiply(canvas.pixels, cv2.merge([cv2.LUT(openness, cells_left)] * 3), canvas.pixels, scale=1 / 255)
    cv2.add(canvas.pixels, cv2.merge([cv2.LUT(openness, dye.astype(np.uint8)) for dye in profile]), canvas.pixels)

    middles, angles = sinusoids.mean(axis=1), angle_of(sinusoids[:, 1] - sinusoids[:, 0])
    lot = rng.random(len(sinusoids))
    spindle_nuclei(canvas, middles[lot < 0.16] + 1, angles[lot < 0.16], 1.8)
    lymphocytes(canvas, middles[lot > 0.985])
    red_cells(canvas, sinusoids[(lot > 0.85) & (widths > 4), 0])


def _paint_wisps(canvas: Canvas, layout: Layout) -> None:
    """Fine collagen that strays from the stroma in between the nearest hepatocytes."""
    rng = canvas.rng
    for region in polygons_of(layout.stroma):
        roots, angles = along(rng, region, 7, jitter=0.5)
        courses = angles[:, None] + np.cumsum(rng.normal(0, 0.45, (len(roots), 7)), axis=1)
        steps = heading(courses) * rng.exponential(2.4, (len(roots), 1, 1)) * rng.choice([-1, 1], (len(roots), 1, 1))
        wisps = roots[:, None] + np.cumsum(steps, axis=1) - steps[:, :1]
        canvas.strokes(wisps, rng.uniform(0.5, 1.4, len(roots)), vary(rng, WISP, len(roots), 0.25))


def _paint_fat(canvas: Canvas, centres: np.ndarray, fat: float) -> None:
    """Droplets in the share `fat` of the cells, gathered in patches."""
    rng = canvas.rng
    patches = rng.random(np.array(canvas.size_px[::-1]) // round(250 / canvas.mpp) + 2)
    proneness = canvas.sample(cv2.resize(patches, None, fx=16, fy=16), centres) + rng.normal(0, 0.33, len(centres))
    count = round(fat * len(centres))
    droplets = centres[np.argsort(proneness)[:count]] + rng.normal(0, 2, (count, 2))
    radii, aspects, angles = rng.triangular(3, 7, 17, count), rng.uniform(1, 1.25, count), rng.uniform(0, np.pi, count)
    canvas.ellipses(droplets, radii + 0.9, MEMBRANE, aspects, angles)
    canvas.ellipses(droplets, radii, EMPTY, aspects, angles)
