"""Random changes to a training patch.

Each acts on the one wide image from which both magnifications are then cut, so the two can't disagree.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine

from macn.stains import HAEMATOXYLIN_EOSIN, TRICHROMES, recolour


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
        return self.zoom ** rng.uniform(-1, 1), Affine.rotation(angle) * Affine.scale(mirror * stretch, 1 / stretch)


@dataclass(frozen=True)
class RandomStain:
    """Another batch of stain: each dye gets another strength and hue.

    Args:
        strength: the largest factor, up or down, on the amount of each dye.
        fade: the largest factor by which all dyes have faded together.
        hue: the spread of each dye's absorption.
        trichrome: the chance that the dyes are swapped for those of a blue or green trichrome.
    """

    strength: float = 1.5
    fade: float = 1.0
    hue: float = 0.1
    trichrome: float = 0.0

    def __call__(self, rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        dyes = TRICHROMES[rng.integers(len(TRICHROMES))] if rng.random() < self.trichrome else HAEMATOXYLIN_EOSIN
        dyes = (dyes + rng.normal(0, self.hue, (3, 3))) * self.strength ** rng.uniform(-1, 1, (3, 1))
        return recolour(rgb, dyes / self.fade ** rng.random())


@dataclass(frozen=True)
class RandomScanner:
    """Another scanner: tone curve, saturation, white point, focus or sharpening, and compression.

    Args:
        tone: the largest factor, up or down, on gamma and saturation.
        blur_px: the largest sigma of the blur.
        chance: of each of blur, sharpening and JPEG compression.
    """

    tone: float = 1.4
    blur_px: float = 1.2
    chance: float = 0.25

    def __call__(self, rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        gamma, saturation = self.tone ** rng.uniform(-1, 1, 2)
        white = rng.uniform(0.9, 1.05) + rng.normal(0, 0.015, 3)
        curve = np.clip(255 * (np.arange(256)[:, None] / 255) ** gamma * white, 0, 255)
        rgb = cv2.LUT(rgb, curve.round().astype(np.uint8)[None])
        rgb = cv2.transform(rgb, saturation * np.eye(3) + (1 - saturation) / 3)
        focus = rng.random()
        if focus < 2 * self.chance:
            blurred = cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, self.blur_px))
            amount = rng.uniform(0.3, 1.2)
            rgb = blurred if focus < self.chance else cv2.addWeighted(rgb, 1 + amount, blurred, -amount, 0)
        if rng.random() < self.chance:
            encoded = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(40, 95))])[1]
            rgb = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
        return rgb


@dataclass(frozen=True)
class RandomInflammation:
    """Drifts of lymphocytes, drawn around the ducts.

    In quiet liver nothing but a duct has closely set nuclei, so a network that has seen no inflammation takes it for one.

    Args:
        chance: that a patch gets any.
        max_per_mm2: cells in the thickest drift.
    """

    chance: float = 0.4
    max_per_mm2: float = 18_000

    def __call__(self, rgb: np.ndarray, objects: np.ndarray, mpp: float, rng: np.random.Generator) -> np.ndarray:
        """`objects` is true where the image must stay as it is."""
        if rng.random() >= self.chance:
            return rgb
        side, grey = len(rgb), cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        drift = cv2.resize(rng.uniform(-0.2, 1.2, (3, 3)), (side, side)) * (cv2.blur(grey, (15, 15)) < 215)
        # Cells sit on a shaken grid, since real ones don't overlap.
        pitch = 1000 / np.sqrt(self.max_per_mm2 * rng.uniform(0.4, 1)) / mpp
        places = np.mgrid[0:side:pitch, 0:side:pitch].reshape(2, -1).T
        places = np.clip(places + rng.normal(0, pitch / 3.5, places.shape), 0, side - 1).astype(int)
        places = places[rng.random(len(places)) < drift[places[:, 1], places[:, 0]]]
        nuclei, rims = np.zeros((2, side, side), np.uint8)
        radii = rng.uniform(2.1, 3.2) / mpp * rng.lognormal(0, 0.23, (len(places), 2))
        for centre, axes, angle, ink in zip(
            places.tolist(), radii, rng.uniform(0, 180, len(places)), rng.uniform(150, 255, len(places)), strict=True
        ):
            cv2.ellipse(rims, (centre, (2 * axes + 2 / mpp).tolist(), angle), 255, -1)
            cv2.ellipse(nuclei, (centre, (2 * axes).tolist(), angle), ink, -1, cv2.LINE_AA)
        grains = rng.random((round(side * mpp / 1.2),) * 2, np.float32)
        chromatin = 1 - rng.uniform(0.2, 0.7) * cv2.resize(grains, (side, side))
        # Both colours come from the patch itself, so the cells have its stain.
        pixels = rgb[::4, ::4].reshape(-1, 3)[np.argsort(grey[::4, ::4], axis=None, kind="stable")]
        dark, pale = pixels[: len(pixels) // 100].mean(0), pixels[len(pixels) * 7 // 10 : len(pixels) * 9 // 10].mean(0)
        for colour, cover in ((pale, rims * np.float32(rng.uniform(0.2, 0.9))), (0.8 * dark, nuclei * chromatin)):
            weight = cv2.GaussianBlur(cover * ~objects / 255, (0, 0), 0.6)
            rgb = cv2.blendLinear(np.tile(colour.astype(np.uint8), (side, side, 1)), rgb, weight, 1 - weight)
        return rgb
