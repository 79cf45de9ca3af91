"""Structures that a few labelled slides seldom show, drawn into a training patch with that patch's own cells.

Ducts in resections are mostly collapsed cords of crowded nuclei, so a network learns that crowded nuclei are a duct.
Open ducts and infiltrates are drawn with real nuclei, which leaves their arrangement as all that tells them apart.
"""

from dataclasses import dataclass

import cv2
import numpy as np
import shapely
from affine import Affine

from macn.annotations import DUCT
from macn.classes import TUBES
from macn.data.patch import Patch
from macn.geometry import rasterize
from macn.stains import from_optical_density, optical_density

_CLEARANCE_UM = 5
# At a coarser scale a nucleus is a pixel or two.
_MAX_MPP = 1.5


@dataclass(frozen=True)
class RandomStructures:
    """Nothing is drawn over a labelled duct, but for its thinning.

    Args:
        infiltrate: the chance of a crowd of inflammatory cells.
        duct: the chance, in a patch that shows a labelled structure, of a duct with plenty of cytoplasm.
        thinning: the chance that real ducts lose some of their nuclei.
    """

    infiltrate: float = 0.35
    duct: float = 0.25
    thinning: float = 0.15

    def __call__(self, patch: Patch, rng: np.random.Generator) -> np.ndarray:
        """Return a new image, or the patch's own if nothing was drawn. A drawn duct is added to its labels."""
        real, shows_structure = patch.inside(DUCT), patch.inside(*patch.labels).any()
        chances = self.infiltrate, self.duct * shows_structure, self.thinning * real.any()
        infiltrate, duct, thinning = wanted = rng.random(3) < chances
        if patch.mpp > _MAX_MPP or not wanted.any() or not len((sheet := _Sheet(patch, rng)).nuclei):
            return patch.rgb
        if thinning:
            _thin_out(sheet, real)
        if duct:
            drawn = _draw_duct(sheet, sheet.clear_of((patch.labels[DUCT] != 0) | patch.in_a_tube), real)
            for name in TUBES:
                patch.labels[name][drawn] = name == DUCT
        if infiltrate:
            _draw_infiltrate(sheet, sheet.clear_of(patch.in_a_tube), rng.choice([real, ~real]))
        return from_optical_density(sheet.density)


class _Sheet:
    """A patch as optical density, with the colour of its cytoplasm and the (row, column) of its nuclei."""

    def __init__(self, patch: Patch, rng: np.random.Generator) -> None:
        rgb, mpp = patch.rgb, patch.mpp
        self.patch, self.density, self.side, self.mpp, self.rng = patch, optical_density(rgb), len(rgb), mpp, rng
        sample = self.density[::4, ::4].reshape(-1, 3)
        self.cytoplasm = np.array_split(sample[np.argsort(sample[:, 0])], 50)[rng.integers(15, 35)].mean(0)
        self.source, self.flat, self.half = self.density.copy(), np.ones(rgb.shape[:2], np.float32), round(4 / mpp)
        # Nuclei are the darkest of the round spots in red light.
        spots = cv2.GaussianBlur(self.density[..., 0], (0, 0), 1.5 / mpp)
        peaks = np.argwhere(spots == cv2.dilate(spots, np.ones((2 * self.half + 1,) * 2, np.uint8)))
        peaks = peaks[((peaks >= self.half) & (peaks < self.side - self.half)).all(1)]
        self.nuclei = peaks[np.argsort(-spots[tuple(peaks.T)], kind="stable")[: len(peaks) // 3]]

    def noise(self, grain_um: float) -> np.ndarray:
        return self.patch.noise(grain_um, self.rng)

    def clear_of(self, occupied: np.ndarray) -> np.ndarray:
        return cv2.distanceTransform((~occupied).view(np.uint8), cv2.DIST_L2, 3) > _CLEARANCE_UM / self.mpp

    def paint(self, where: np.ndarray, layer: np.ndarray) -> None:
        cover = self.patch.blurred(where, 0.4)
        self.density = cv2.blendLinear(layer, self.density, cover, 1 - cover)

    def tinted(self, shade: np.ndarray) -> np.ndarray:
        return cv2.merge([np.maximum(shade, 0) * float(channel) for channel in self.cytoplasm])

    def real_cytoplasm(self) -> np.ndarray:
        """Cytoplasm's colour with the patch's own grain, transposed so that it shows nothing of what it covers."""
        grey = cv2.transpose(self.source[..., 1]) / max(self.cytoplasm[1], 0.05)
        grain = np.clip(grey - cv2.GaussianBlur(grey, (0, 0), 1.5 / self.mpp), -0.3, 0.3)
        return self.tinted(self.rng.uniform(0.75, 1.15) + self.rng.uniform(0.2, 0.8) * grain + 0.08 * self.noise(6))

    def stamp_nuclei(self, centres: np.ndarray, radius_um: float, spread: float, like: np.ndarray) -> None:
        """Copies of real nuclei, from under `like` if it has any. `spread` is how much their outlines differ."""
        rng, half = self.rng, self.half
        preferred = self.nuclei[like[tuple(self.nuclei.T)]]
        sources = preferred if len(preferred) >= 3 else self.nuclei
        offsets = np.indices((2 * half + 1,) * 2, np.float32).reshape(2, -1) - half
        angles = rng.uniform(0, np.pi, 12)
        turns = np.array([[np.cos(angles), np.sin(angles)], [-np.sin(angles), np.cos(angles)]]).transpose(2, 0, 1)
        reach = np.hypot(*(turns @ offsets / np.exp(rng.normal(0, spread, (12, 2, 1)))).transpose(1, 0, 2))
        covers = np.clip(radius_um / self.mpp + 0.3 - reach, 0, 1).reshape(12, 2 * half + 1, -1).astype(np.float32)
        faded = cv2.addWeighted(self.source, depth := rng.uniform(0.6, 1.1), self.tinted(self.flat), 1 - depth, 0)
        places = np.rint(centres[:, ::-1]).astype(int)
        for y, x in places[((places >= half) & (places < self.side - half)).all(1)]:
            (row, column), cover = sources[rng.integers(len(sources))], covers[rng.integers(12)]
            nucleus = faded[row - half : row + half + 1, column - half : column + half + 1]
            target = self.density[y - half : y + half + 1, x - half : x + half + 1]
            target += cover[..., None] * (nucleus - target)


def _thin_out(sheet: _Sheet, ducts: np.ndarray) -> None:
    """Turn some of the real ducts' nuclei into cytoplasm."""
    emptied = ducts & (sheet.noise(sheet.rng.uniform(4, 9)) > sheet.rng.uniform(-0.2, 0.7))
    sheet.paint(emptied, sheet.real_cytoplasm())


def _draw_duct(sheet: _Sheet, free: np.ndarray, real: np.ndarray) -> np.ndarray:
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
    sheet.paint(whole, sheet.real_cytoplasm())
    ring = lumen.buffer(wall * rng.uniform(0.5, 0.65)).exterior
    count = max(4, round(ring.length / (rng.uniform(5.5, 9) * px)))
    places = (np.arange(count) + rng.normal(0, 0.12, count))[rng.random(count) < 0.85] / count % 1
    centres = shapely.get_coordinates(shapely.line_interpolate_point(ring, places, normalized=True))
    sheet.stamp_nuclei(centres + rng.normal(0, 0.6 * px, centres.shape), rng.uniform(2.3, 3.2), 0.12, real)
    sheet.paint(hollow, sheet.tinted(rng.uniform(0, 0.4) * (1 + 0.5 * sheet.noise(3))))
    return whole


def _draw_infiltrate(sheet: _Sheet, free: np.ndarray, like: np.ndarray) -> None:
    """Nuclei without order, in patches from a few cells to a sheet."""
    rng = sheet.rng
    radius_um = rng.uniform(1.8, 2.9)
    pitch = radius_um * rng.uniform(1.8, 2.8) / sheet.mpp
    lattice = np.mgrid[0 : sheet.side : pitch, 0 : sheet.side : pitch].reshape(2, -1).T
    centres = np.clip(lattice + rng.normal(0, 0.3 * pitch, lattice.shape), 0, sheet.side - 1)
    crowding = (sheet.noise(10 * 6 ** rng.random()) + rng.uniform(-1, 1)) * (free & (sheet.density[..., 1] > 0.15))
    kept = crowding[tuple(centres.astype(int).T[::-1])] > rng.uniform(0, 0.5, len(centres))
    sheet.stamp_nuclei(centres[kept], radius_um, 0.2, like)
