"""Measurements of single objects."""

from dataclasses import replace
from functools import lru_cache

from shapely import Geometry

from macn.annotations import Shape
from macn.geometry import box_sides


def measure_duct(duct: Shape, mpp: float) -> Shape:
    """The duct with its centre, area and short diameter in µm. The short diameter survives an oblique cut."""
    return replace(duct, measurements={**duct.measurements, **_measured(duct.geometry, mpp)})


# A review measures all that has been corrected anew at each key.
@lru_cache(20_000)
def _measured(outline: Geometry, mpp: float) -> dict[str, float]:
    centre = outline.centroid
    measured = {
        "x_um": centre.x * mpp,
        "y_um": centre.y * mpp,
        "area_um2": outline.area * mpp**2,
        "short_diameter_um": box_sides(outline).min() * mpp,
    }
    return {name: round(float(value), 1) for name, value in measured.items()}
