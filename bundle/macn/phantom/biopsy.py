"""A whole biopsy: laid out, painted, stained and labelled."""

from dataclasses import dataclass
from math import ceil
from pathlib import Path

import numpy as np
import shapely
from shapely import Polygon

from macn.annotations import ARTERY, DUCT, TRACT, VEIN, Shape, write_geojson
from macn.geometry import polygons_of
from macn.phantom.artefacts import add_blur, add_dust, add_folds
from macn.phantom.canvas import Canvas
from macn.phantom.layout import Layout, Tract, lay_out
from macn.phantom.parenchyma import paint_parenchyma
from macn.phantom.plan import BiopsyPlan
from macn.phantom.staining import stain
from macn.phantom.stroma import paint_stroma
from macn.phantom.tubes import paint_artery, paint_duct, paint_vessel
from macn.slides import write_slide

DEFAULT_PLAN = BiopsyPlan()


@dataclass(frozen=True, eq=False)
class Biopsy:
    """A picture and the truth about it. Outlines are in the picture's pixels."""

    image: np.ndarray
    """(height, width, 3) uint8 RGB."""
    mpp: float
    shapes: list[Shape]
    """Tracts and central veins in order along the core, then ducts and arteries. Each includes wall and lumen."""
    tissue: Polygon
    """The core, with its lumens and fat."""
    length_mm: float
    """Along the middle of the core."""
    collagen_fraction: float
    """The share of `tissue` that is fibrous stroma, with the cells in it but no duct, vessel or stray fibre."""
    bridges: list[tuple[Shape, Shape]]
    """The tracts or central veins that each septum joins."""


def draw_biopsy(seed: int, plan: BiopsyPlan = DEFAULT_PLAN) -> Biopsy:
    """The same seed and plan give the same biopsy. Its anatomy doesn't change with scale, stain, fat or artefacts."""
    layout = lay_out(np.random.default_rng([seed, 0]), plan)

    def in_px(outline: Polygon) -> Polygon:
        return shapely.transform(outline, lambda points: points / plan.mpp)

    sites = [Shape(TRACT if isinstance(site, Tract) else VEIN, in_px(site.outline)) for site in layout.sites]
    ducts = [Shape(DUCT, in_px(duct)) for tract in layout.tracts for duct in tract.ducts]
    arteries = [Shape(ARTERY, in_px(artery)) for tract in layout.tracts for artery in tract.arteries]
    return Biopsy(
        image=_picture(seed, layout, plan),
        mpp=plan.mpp,
        shapes=sites + ducts + arteries,
        tissue=in_px(layout.tissue),
        length_mm=plan.length_mm,
        collagen_fraction=layout.stroma.area / layout.tissue.area,
        bridges=[(sites[place], sites[place + 1]) for place in layout.septa],
    )


def write_biopsy(folder: Path, name: str, seed: int, plan: BiopsyPlan = DEFAULT_PLAN) -> tuple[Path, Path]:
    """Write NAME.tiff and NAME.geojson, and return their paths."""
    biopsy = draw_biopsy(seed, plan)
    slide, annotations = Path(folder, f"{name}.tiff"), Path(folder, f"{name}.geojson")
    write_slide(slide, biopsy.image, biopsy.mpp)
    write_geojson(annotations, biopsy.shapes)
    return slide, annotations


def _picture(seed: int, layout: Layout, plan: BiopsyPlan) -> np.ndarray:
    width, height = (ceil(side / plan.mpp) for side in layout.size_um)
    dyes = np.zeros((height, width, 3), np.uint8)
    # A stream of its own gives a seed one staining batch, whatever was painted before.
    canvas, staining = (Canvas(dyes, plan.mpp, np.random.default_rng([seed, stream])) for stream in (1, 2))
    paint_parenchyma(canvas, layout, plan.fat)
    for region in polygons_of(layout.stroma):
        paint_stroma(canvas, region)
    for site in layout.sites:
        paint_vessel(canvas, site.vein, fullness=canvas.rng.uniform(0, 0.5))
    for tract in layout.tracts:
        for artery in tract.arteries:
            paint_artery(canvas, artery)
        for duct in tract.ducts:
            paint_duct(canvas, duct)
    if plan.artefacts:
        add_folds(canvas, layout)
        add_dust(canvas, layout)
        add_blur(canvas, layout)
    return stain(staining, plan.collagen)
