"""Random changes to a training patch.

Each acts on the one wide image from which both magnifications are then cut, so the two can't disagree.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from macn.data.patch import Patch
from macn.stains import HAEMATOXYLIN_EOSIN, TRICHROMES, from_optical_density, optical_density, recolour


@dataclass(frozen=True)
class RandomView:
    """Mirroring, rotation, zoom and stretch. With the defaults, only the eight views that need no resampling.

    Args:
        any_angle: rotate by any angle instead of quarter turns.
        zoom, stretch: the largest factor, up or down, on the scale and on the ratio of the sides.
    """

    any_angle: bool = False
    zoom: float = 1.0
    stretch: float = 1.0

    def __call__(self, rng: np.random.Generator) -> tuple[float, Affine]:
        """A factor on µm per pixel, and a map about the patch's centre."""
        angle = rng.uniform(0, 360) if self.any_angle else 90 * int(rng.integers(4))
        stretch = self.stretch ** rng.uniform(-0.5, 0.5)
        mirror = rng.choice([-1, 1])
        return self.zoom ** rng.uniform(-1, 1), Affine.rotation(angle) @ Affine.scale(mirror * stretch, 1 / stretch)


@dataclass(frozen=True)
class RandomStain:
    """Another batch of stain: each dye gets another strength and hue.

    Args:
        strength: the largest factor, up or down, on the amount of each dye.
        fade, deepen: the largest factor by which all dyes together are weaker, or stronger.
        hue: the spread of each dye's absorption.
        trichrome: the chance that the dyes are swapped for those of a blue or green trichrome.
    """

    strength: float = 1.5
    fade: float = 1.0
    deepen: float = 1.0
    hue: float = 0.1
    trichrome: float = 0.0

    def __call__(self, patch: Patch, rng: np.random.Generator) -> np.ndarray:
        dyes = TRICHROMES[rng.integers(len(TRICHROMES))] if rng.random() < self.trichrome else HAEMATOXYLIN_EOSIN
        return recolour(patch.rgb, self.vary(dyes, rng))

    def vary(self, dyes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        dyes = (dyes + rng.normal(0, self.hue, (3, 3))) * self.strength ** rng.uniform(-1, 1, (3, 1))
        return dyes * np.exp(rng.uniform(-np.log(self.fade), np.log(self.deepen)))


@dataclass(frozen=True)
class RandomTwoColours:
    """Like `stain`, but at times with a trichrome's red dye and fibre dye side by side in one patch.

    The shapes are random, so that a network that learns from H&E takes a border between the two for no outline.
    """

    stain: RandomStain
    chance: float = 0.3

    def __call__(self, patch: Patch, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.chance:
            return self.stain(patch, rng)
        rgb = patch.rgb
        red, nuclei = TRICHROMES[rng.choice([0, 2])], TRICHROMES[rng.choice([0, 1, 2]), 0]
        eosins = red[1], TRICHROMES[rng.choice([1, 3]), 1]
        views = [recolour(rgb, dyes) for dyes in self.stain.vary(np.array([[nuclei, e, red[2]] for e in eosins]), rng)]
        cells = rng.integers(3, 14)
        field = cv2.resize(
            rng.standard_normal((cells, cells), np.float32), rgb.shape[1::-1], None, 0, 0, cv2.INTER_CUBIC
        )
        share = np.clip((field + rng.normal(0, 0.5)) * rng.uniform(2, 12), 0, 1).astype(np.float32)
        return cv2.blendLinear(views[0], views[1], share, 1 - share)


@dataclass(frozen=True)
class RandomDirt:
    """Grey specks and rings that are out of focus, as dust on a coverslip is. They pass for small ducts."""

    chance: float = 0.1

    def __call__(self, patch: Patch, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.chance:
            return patch.rgb
        specks = patch.blobs(int(rng.integers(1, 6)), (4, 25), rng)
        if rng.random() < 0.5:
            specks *= patch.blurred(specks, 3) < 0.9
        mottled = specks * np.clip(1 + 0.5 * patch.noise(6, rng), 0, 2)
        colour = (rng.uniform(0.15, 0.9) * rng.uniform(0.8, 1.2, 3)).astype(np.float32)
        dirt = patch.blurred(mottled, rng.uniform(0.5, 4))[..., None] * colour
        return from_optical_density(optical_density(patch.rgb) + dirt)


@dataclass(frozen=True)
class RandomScanner:
    """Another scanner: tone curve, saturation, white point, focus or sharpening, and compression.

    Args:
        tone: the largest factor, up or down, on gamma and saturation.
        blur_px: the largest sigma of the blur.
        chance: of each of blur, sharpening and JPEG compression.
        denoise: the chance of a median filter, which flattens chromatin and keeps edges, as some scanners do.
    """

    tone: float = 1.4
    blur_px: float = 1.2
    chance: float = 0.25
    denoise: float = 0.0

    def __call__(self, patch: Patch, rng: np.random.Generator) -> np.ndarray:
        gamma, saturation = self.tone ** rng.uniform(-1, 1, 2)
        white = rng.uniform(0.9, 1.05) + rng.normal(0, 0.015, 3)
        curve = np.clip(255 * (np.arange(256)[:, None] / 255) ** gamma * white, 0, 255)
        rgb = cv2.LUT(patch.rgb, curve.round().astype(np.uint8)[None])
        rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3)
        if rng.random() < self.denoise:
            share = rng.uniform(0.5, 1)
            rgb = cv2.addWeighted(cv2.medianBlur(rgb, int(rng.choice([3, 5]))), share, rgb, 1 - share, 0)
        focus = rng.random()
        if focus < 2 * self.chance:
            blurred = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, self.blur_px))
            amount = rng.uniform(0.3, 1.2)
            rgb = blurred if focus < self.chance else cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0)
        if rng.random() < self.chance:
            encoded = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])[1]
            rgb = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        return rgb
