"""Parts of a slide, for interactive use."""

import tempfile
from functools import lru_cache
from pathlib import Path

import numpy as np
import shapely
from shapely import Geometry

from macn.annotations import Shape
from macn.errors import ConfigError
from macn.geometry import squares
from macn.inference import SlideInferer, find_objects
from macn.inference.objects import find_other_classes
from macn.slides import Slide, find_tissue

_MIN_WINDOW_PX = 128

_tissue = lru_cache(maxsize=32)(find_tissue)


def segment_region(inferer: SlideInferer, slide: Slide, region: Geometry | None) -> list[Shape]:
    """The objects whose middle lies in `region`. Ducts are exactly those of a whole-slide run."""
    model, reach = inferer.model, region
    with tempfile.TemporaryDirectory() as folder:
        while True:
            probabilities = inferer(slide, _tissue(slide), only=reach, journal=Path(folder, "tiles"))
            ducts, others = find_objects(probabilities, model), find_other_classes(probabilities, model)
            probabilities.close()
            if region is None or reach is None:
                return ducts + others
            # A duct that runs out of the region is followed to its end.
            if not (
                leaving := [d.geometry for d in ducts if d.geometry.intersects(region) and not reach.covers(d.geometry)]
            ):
                return [shape for shape in ducts + others if region.intersects(shape.geometry.centroid)]
            reach = shapely.union_all([reach, *shapely.buffer(shapely.envelope(leaving), 1, join_style="mitre")])


def least_sure(
    inferer: SlideInferer, slide: Slide, labelled: Geometry, side_px: int, tries: int
) -> tuple[float, Geometry] | None:
    """Of up to `tries` unlabelled squares of tissue, the one with the greatest sum of p(1 - p), and that sum in µm²."""
    if side_px < _MIN_WINDOW_PX:
        raise ConfigError(f"patch_size: {side_px} is too small. Give at least {_MIN_WINDOW_PX} px.")
    windows = [w for w in squares(_tissue(slide), side_px) if w.intersection(labelled).area < w.area / 4]
    # Each new label brings another sample.
    chosen = np.random.default_rng(len(windows)).permutation(len(windows))[:tries]
    scored = []
    for window in (windows[i] for i in chosen):
        probabilities = inferer(slide, window.intersection(_tissue(slide)))
        doubt = sum(float((tile / 255 * (1 - tile / 255)).sum()) for *_, tile in probabilities.tiles(0))
        probabilities.close()
        scored.append((doubt * inferer.model.mpp**2, window))
    return max(scored, key=lambda pair: pair[0], default=None)
