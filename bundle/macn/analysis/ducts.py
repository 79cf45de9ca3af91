"""Measurements of single ducts."""

from dataclasses import replace

import numpy as np
import shapely

from macn.annotations import Shape


def measure_duct(duct: Shape, mpp: float) -> Shape:
    """The duct with its centre, area and short diameter in µm. The short diameter survives an oblique cut."""
    corners = shapely.get_coordinates(shapely.oriented_envelope(duct.geometry))
    centre = duct.geometry.centroid
    measured = {
        "x_um": centre.x * mpp,
        "y_um": centre.y * mpp,
        "area_um2": duct.geometry.area * mpp**2,
        "short_diameter_um": np.linalg.norm(np.diff(corners, axis=0), axis=1).min() * mpp,
    }
    return replace(duct, measurements={**duct.measurements, **{k: round(float(v), 1) for k, v in measured.items()}})
