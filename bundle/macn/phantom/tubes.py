"""Bile ducts, and the arteries and veins that can be mistaken for them."""

import numpy as np
from shapely import Polygon

from macn.phantom.canvas import EMPTY, Canvas, vary
from macn.phantom.cells import red_cells, round_nuclei, spindle_nuclei
from macn.phantom.curves import along, heading, inradius, largest, point_in, roughen, scatter

EPITHELIUM = (70, 14, 15)
CELL_BORDER = (92, 24, 28)
MUSCLE = (118, 14, 10)
BETWEEN_MUSCLE = (55, 70, 10)
ENDOTHELIUM = (95, 45, 25)
SERUM = (3, 2, 1)


def paint_duct(canvas: Canvas, duct: Polygon) -> None:
    """One layer of cuboidal cells, whose round nuclei lie side by side near the outer edge."""
    rng, radius = canvas.rng, inradius(duct)
    height = min(rng.uniform(9, 13), radius * rng.uniform(0.72, 0.9))
    nucleus = min(rng.uniform(2.5, 3.1), 0.4 * height)
    lumen = roughen(rng, largest(duct.buffer(-height)), 0.2 * (radius - height), radius - height)
    centres, angles = along(rng, largest(duct.buffer(-nucleus - 0.12 * height)), nucleus * rng.uniform(2.15, 2.6))
    with canvas.inside(duct, tuple(vary(rng, EPITHELIUM, 1, 0.15)[0])) as layer:
        layer.mottle((3, 0.18))
        between = (centres + np.roll(centres, 1, axis=0)) / 2
        across = heading(angles + np.pi / 2) * height / 2
        layer.strokes(np.stack([between - across, between + across], axis=1), 0.5, CELL_BORDER)
        layer.fill(lumen, SERUM)
        in_plane = rng.random(len(centres)) < 0.93
        centres += rng.normal(0, 0.6, centres.shape)
        round_nuclei(layer, centres[in_plane], nucleus, angles[in_plane] + np.pi / 2, darkness=1.3)
        layer.crinkle(4, 0.55)


def paint_artery(canvas: Canvas, artery: Polygon) -> None:
    """Layers of smooth muscle, whose long nuclei lie along the wall, around a crinkled lumen."""
    rng, radius = canvas.rng, inradius(artery)
    wall = radius * rng.uniform(0.45, 0.65)
    with canvas.inside(artery, MUSCLE) as layer:
        for depth in np.arange(0.5, wall, 2.4):
            points, _ = along(rng, largest(artery.buffer(-depth)), 2.5)
            points += rng.normal(0, 0.3, points.shape)
            seams = np.stack([points, np.roll(points, 1, axis=0)], axis=1)
            layer.strokes(seams[rng.random(len(seams)) < 0.6], 0.5, BETWEEN_MUSCLE)
        layer.mottle((4, 0.2))
        for depth in np.arange(2.2, wall - 1, 4):
            spindle_nuclei(layer, *along(rng, largest(artery.buffer(-depth)), 24, jitter=0.3), radius=1.9)
        lumen = roughen(rng, largest(artery.buffer(-wall)), 0.06 * radius, 0.3 * radius)
        paint_vessel(layer, lumen, fullness=rng.uniform(0.1, 1.2))
        layer.crinkle(4, 0.55)


def paint_vessel(canvas: Canvas, lumen: Polygon, fullness: float) -> None:
    """A space lined by flat endothelium. Blood lies in one part of it, or throughout if `fullness` is 1."""
    rng = canvas.rng
    with canvas.inside(lumen, SERUM if fullness > 0.3 else EMPTY) as layer:
        places = scatter(rng, lumen.buffer(-1.5), 5.2, jitter=0.35)
        from_clot = np.linalg.norm(places - point_in(rng, lumen), axis=1) * rng.lognormal(0, 0.35, len(places))
        red_cells(layer, places[from_clot < fullness * np.sqrt(lumen.area)])
        layer.strokes(np.array([lumen.exterior.coords]), 1.8, ENDOTHELIUM)
        layer.crinkle(4, 0.55)
    spindle_nuclei(canvas, *along(rng, lumen, 26, jitter=0.4), radius=1.5)
