"""Structures that a few labelled slides seldom show, drawn into a training patch in that patch's own colours.

Ducts in resections are mostly collapsed cords of crowded nuclei, so a network learns that crowded nuclei are a duct.
Open ducts and infiltrates are drawn with the same nuclei, which leaves their arrangement as all that tells them apart.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine

from macn.geometry import rasterize
from macn.stains import from_optical_density, optical_density

_CLEARANCE_UM = 3
# At a coarser scale a nucleus is a pixel or two.
_MAX_MPP = 1.5


@dataclass(frozen=True)
class RandomStructures:
    """Labelled ducts are never drawn over.

    Args:
        infiltrate: the chance of a crowd of inflammatory cells.
        duct: the chance, in a patch that shows a labelled structure, of a duct with plenty of cytoplasm.
    """

    infiltrate: float = 0.4
    duct: float = 0.3

    def __call__(self, rgb: np.ndarray, labels: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
        """Return the new image. A drawn duct is added to the first plane of `labels`."""
        infiltrate, duct = rng.random(2) < (self.infiltrate, self.duct * (labels == 1).any())
        if mpp > _MAX_MPP or not (infiltrate or duct):
            return rgb
        sheet = _Sheet(rgb, mpp, rng)
        if duct:
            labels[0, _draw_duct(sheet, sheet.clear_of(labels[0] != 0))] = 1
        if infiltrate:
            _draw_infiltrate(sheet, sheet.clear_of(labels[0] == 1))
        return from_optical_density(sheet.density)


class _Sheet:
    """A patch as optical density, with the colours of its nuclei and its cytoplasm."""

    def __init__(self, rgb: np.ndarray, mpp: float, rng: np.random.Generator) -> None:
        self.density, self.side, self.mpp, self.rng = optical_density(rgb), len(rgb), mpp, rng
        sample = self.density[::4, ::4].reshape(-1, 3)
        ranked = np.array_split(sample[np.argsort(sample[:, 0])], 50)
        self.nucleus = ranked[-rng.integers(1, 3)].mean(0)
        self.cytoplasm = ranked[rng.integers(15, 35)].mean(0)

    def noise(self, grain_um: float) -> np.ndarray:
        cells = int(np.clip(self.side * self.mpp / grain_um, 2, self.side))
        coarse = self.rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (self.side, self.side), interpolation=cv2.INTER_CUBIC)

    def clear_of(self, taken: np.ndarray) -> np.ndarray:
        return cv2.distanceTransform((~taken).view(np.uint8), cv2.DIST_L2, 3) * self.mpp > _CLEARANCE_UM

    def paint(self, where: np.ndarray, colour: np.ndarray, shade: np.ndarray) -> None:
        cover = cv2.GaussianBlur(where.astype(np.float32), (0, 0), 0.4 / self.mpp)
        layer = cv2.merge([np.maximum(shade, 0) * float(channel) for channel in colour])
        self.density = cv2.blendLinear(layer, self.density, cover, 1 - cover)

    def paint_nuclei(self, centres: np.ndarray, radius_um: float, spread: float, within: np.ndarray) -> None:
        """`spread` is how much they differ in size, shape and depth of colour."""
        rng, depth = self.rng, np.zeros((self.side, self.side), np.uint8)
        for centre in centres:
            axes = np.maximum(2 * radius_um / self.mpp * np.exp(rng.normal(0, spread, 2)) - 1, 0)
            cv2.ellipse(depth, (centre, axes, rng.uniform(0, 180)), max(1, 100 * np.exp(rng.normal(0, spread))), -1)
        chromatin = 1 + rng.uniform(0.05, 0.25) * self.noise(1.2)
        colour = self.cytoplasm + (self.nucleus - self.cytoplasm) * rng.uniform(0.45, 1.1)
        self.paint((depth > 0) & within, colour, cv2.dilate(depth, np.ones((2, 2))) / np.float32(100) * chromatin)


def _draw_duct(sheet: _Sheet, free: np.ndarray) -> np.ndarray:
    """One layer of cells around a lumen or a bent slit. Return where it is; nowhere, if there was no room."""
    rng, px = sheet.rng, 1 / sheet.mpp
    wall, lumen_um = rng.uniform(7, 13) * px, rng.choice([0, 1, 1, 1]) * 1.5 * 12 ** rng.random()
    for _ in range(4):
        heading = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.3, 5))
        path = np.cumsum(np.stack([np.cos(heading), np.sin(heading)], 1), 0) * (0.2 + rng.exponential(3.5)) * px
        lumen = shapely.LineString(path - path.mean(0) + rng.uniform(0.3, 0.7, 2) * sheet.side).buffer(
            lumen_um * px + 0.01
        )
        whole, hollow = (rasterize([s], Affine.identity(), *free.shape) for s in (lumen.buffer(wall), lumen))
        if free[whole].all():
            break
    else:
        return np.zeros_like(free)
    bend = [np.indices(free.shape, np.float32)[axis] + 0.7 * px * sheet.noise(10) for axis in (1, 0)]
    whole, hollow = (cv2.remap(m.view(np.uint8), *bend, cv2.INTER_NEAREST).view(bool) for m in (whole, hollow))
    grain = rng.uniform(0.03, 0.12) * sheet.noise(1.5) + 0.08 * sheet.noise(6)
    sheet.paint(whole, sheet.cytoplasm * rng.uniform(0.75, 1.15), 1 + grain)
    ring = lumen.buffer(wall * rng.uniform(0.5, 0.65)).exterior
    count = max(4, round(ring.length / (rng.uniform(5.5, 9) * px)))
    places = (np.arange(count) + rng.normal(0, 0.12, count))[rng.random(count) < 0.9] / count % 1
    centres = shapely.get_coordinates(shapely.line_interpolate_point(ring, places, normalized=True))
    sheet.paint_nuclei(centres + rng.normal(0, 0.6 * px, centres.shape), rng.uniform(2.2, 3.1), 0.12, whole)
    sheet.paint(hollow, sheet.cytoplasm, rng.uniform(0, 0.2) * (1 + sheet.noise(3)))
    return whole


def _draw_infiltrate(sheet: _Sheet, free: np.ndarray) -> None:
    """Nuclei without order, in patches from a few cells to a sheet."""
    rng = sheet.rng
    radius_um = rng.uniform(1.7, 2.6)
    pitch = radius_um * rng.uniform(2.1, 3.0) / sheet.mpp
    lattice = np.mgrid[0 : sheet.side : pitch, 0 : sheet.side : pitch].reshape(2, -1).T
    centres = np.clip(lattice + rng.normal(0, 0.3 * pitch, lattice.shape), 0, sheet.side - 1)
    crowding = (sheet.noise(rng.uniform(15, 60)) + rng.uniform(-0.5, 1)) * (free & (sheet.density[..., 1] > 0.15))
    kept = crowding[tuple(centres.astype(int).T[::-1])] > rng.uniform(0, 0.8, len(centres))
    sheet.paint_nuclei(centres[kept], radius_um, 0.25, free)
