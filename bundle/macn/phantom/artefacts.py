"""What cutting, mounting and scanning do to a section."""

import cv2
import numpy as np
import shapely
from shapely import Point, Polygon

from macn.geometry import polygons_of
from macn.phantom.canvas import Canvas, vary
from macn.phantom.curves import along, heading, point_in, roughen, scatter
from macn.phantom.layout import Layout

EDGE_PER_FOLD_UM = 7000
TISSUE_PER_BLUR_UM2 = 2e6
DUST = (14, 16, 42)


def add_folds(canvas: Canvas, layout: Layout) -> None:
    """Narrow pleats of doubled tissue that run in from the edge. They spare tracts, whose labels must stay true."""
    rng = canvas.rng
    foldable = layout.tissue - shapely.union_all([site.outline for site in layout.sites])
    starts, angles = along(rng, layout.tissue, 100)
    for index in rng.permutation(len(starts))[: round(layout.tissue.length / EDGE_PER_FOLD_UM)]:
        course = angles[index] + rng.uniform(0.9, 2.2) + np.array([0, np.pi / 2, np.pi, -np.pi / 2])
        diamond = Polygon(starts[index] + heading(course) * rng.uniform([250, 16] * 2, [450, 26] * 2)[:, None])
        for pleat in polygons_of(roughen(rng, diamond, 5, 50) & foldable):
            with canvas.inside(pleat) as layer:
                cv2.addWeighted(layer.pixels, 1, np.roll(layer.pixels, round(9 / canvas.mpp), 1), 0.7, 0, layer.pixels)


def add_dust(canvas: Canvas, layout: Layout) -> None:
    """Clumps of grey specks on the glass."""
    rng = canvas.rng
    motes = scatter(rng, shapely.box(0, 0, *layout.size_um) - layout.tissue.buffer(20), 230)
    specks = np.repeat(motes, rng.geometric(0.35, len(motes)), axis=0)
    count = len(specks)
    specks += rng.normal(0, 2, (count, 2))
    radii, dyes = rng.lognormal(0.4, 0.5, count), vary(rng, DUST, count, 0.5)
    canvas.ellipses(specks, radii, dyes, rng.uniform(1, 3, count), rng.uniform(0, np.pi, count))


def add_blur(canvas: Canvas, layout: Layout) -> None:
    """Patches that fade out of focus."""
    rng = canvas.rng
    for _ in range(round(layout.tissue.area / TISSUE_PER_BLUR_UM2)):
        patch = canvas.window(Point(point_in(rng, layout.tissue)).buffer(rng.uniform(180, 320)))
        weight = np.minimum(1, 2 * cv2.createHanningWindow(patch.size_px, cv2.CV_32F) ** 2)
        blurred = patch.blurred(patch.pixels, rng.uniform(1, 2))
        patch.pixels[:] = cv2.blendLinear(blurred, patch.pixels, weight, 1 - weight)
