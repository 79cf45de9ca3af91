"""Parts of a slide, for interactive use."""

import numpy as np
from shapely import Geometry

from macn.annotations import Shape
from macn.errors import ConfigError
from macn.geometry import squares
from macn.inference import ObjectFinder, SlideInferer
from macn.slides import Slide, find_tissue

_MIN_WINDOW_PX = 128


def segment_region(inferer: SlideInferer, slide: Slide, region: Geometry | None) -> list[Shape]:
    """The objects whose middle lies in `region`, as a whole-slide run counts them."""
    prediction = inferer.around(slide, region)
    shapes = ObjectFinder(prediction, inferer.model).counted()
    prediction.close()
    return [shape for shape in shapes if region is None or region.intersects(shape.geometry.centroid)]


def least_sure(
    inferer: SlideInferer, slide: Slide, labelled: Geometry, side_px: int, tries: int
) -> tuple[float, Geometry] | None:
    """Of up to `tries` unlabelled squares of tissue, the one with the greatest sum of p(1 - p), and that sum in µm²."""
    if side_px < _MIN_WINDOW_PX:
        raise ConfigError(f"patch_size: {side_px} is too small. Give at least {_MIN_WINDOW_PX} px.")
    windows = [w for w in squares(find_tissue(slide), side_px) if w.intersection(labelled).area < w.area / 4]
    # Each new label brings another sample.
    chosen = np.random.default_rng(len(windows)).permutation(len(windows))[:tries]
    scored = []
    for window in (windows[i] for i in chosen):
        prediction = inferer(slide, window.intersection(find_tissue(slide)))
        tiles = prediction.map(inferer.model.main_class).tiles()
        doubt = sum(float((tile / 255 * (1 - tile / 255)).sum()) for *_, tile in tiles)
        prediction.close()
        scored.append((doubt * inferer.model.mpp**2, window))
    return max(scored, key=lambda pair: pair[0], default=None)
