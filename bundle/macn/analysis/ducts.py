"""Measurements of single ducts."""

from dataclasses import replace

from macn.annotations import Shape
from macn.geometry import box_sides


def measure_duct(duct: Shape, mpp: float) -> Shape:
    """The duct with its centre, area and short diameter in µm. The short diameter survives an oblique cut."""
    centre = duct.geometry.centroid
    measured = {
        "x_um": centre.x * mpp,
        "y_um": centre.y * mpp,
        "area_um2": duct.geometry.area * mpp**2,
        "short_diameter_um": box_sides(duct.geometry).min() * mpp,
    }
    return replace(duct, measurements={**duct.measurements, **{k: round(float(v), 1) for k, v in measured.items()}})
