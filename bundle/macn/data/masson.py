"""H&E recoloured as a Masson trichrome, for training where no real one is labelled."""

from dataclasses import dataclass

import cv2
import numpy as np

from macn.annotations import TRACT, VEIN
from macn.data.augment import RandomStain
from macn.data.patch import Patch
from macn.stains import HAEMATOXYLIN_EOSIN, from_optical_density, optical_density, with_dyes

_NUCLEAR_DYES = np.array([[0.7, 0.8, 0.6], [0.5, 0.9, 0.7], [0.8, 0.7, 0.5]])
_RED_DYES = np.array([[0.32, 1.0, 0.72], [0.32, 1.0, 0.72], [0.4, 1.0, 0.5]])
_FIBRE_DYES = np.array([[1.02, 0.6, 0.12], [1.02, 0.6, 0.12], [1.02, 0.3, 0.48]])
_BATCHES_OF_DYE = RandomStain(strength=1.3, hue=0.07)
# Optical densities.
_MAX_GLASS, _MIN_TISSUE = 0.12, 0.25


@dataclass(frozen=True)
class RandomMasson:
    """Like `stain`, but at times red with blue or green fibres, which gather in the labelled tracts and veins.

    The fibres are patchy and also lie elsewhere, so that colour is a hint and not the label itself.

    Args:
        density: the range of the tissue's median optical density in green. H&E has about 0.8, and real Masson up to 2.
    """

    stain: RandomStain
    chance: float = 0.25
    density: tuple[float, float] = (0.7, 2.1)

    def __call__(self, patch: Patch, rng: np.random.Generator) -> np.ndarray:
        if rng.random() >= self.chance:
            return self.stain(patch, rng)
        density = optical_density(patch.rgb)
        sample = density[::8, ::8].reshape(-1, 3)
        # Glass takes no dye, however dark the tissue gets.
        glass = np.minimum(np.percentile(sample, 1, axis=0), _MAX_GLASS).astype(np.float32)
        tissue = sample[sample[:, 1] > _MIN_TISSUE, 1]
        darkening = np.clip(rng.uniform(*self.density) / (np.median(tissue) if len(tissue) > 20 else 1), 0.7, 4)
        nuclei, rest = rng.choice(_NUCLEAR_DYES), 0.3 * HAEMATOXYLIN_EOSIN[2]
        dyes = np.array([[nuclei, rng.choice(choices), rest] for choices in (_RED_DYES, _FIBRE_DYES)])
        dyes[1, 1] *= rng.uniform(1, 1.8)  # Collagen takes little eosin, and much of the fibre dye.
        stained = np.maximum(density - glass, 0)
        red, fibrous = (with_dyes(stained, darkening * each) for each in _BATCHES_OF_DYE.vary(dyes, rng))
        share = _fibre_share(patch, rng)
        return from_optical_density(np.maximum(cv2.blendLinear(fibrous, red, share, 1 - share), 0) + glass)


def _fibre_share(patch: Patch, rng: np.random.Generator) -> np.ndarray:
    stroma = patch.blurred(patch.inside(TRACT, VEIN) & ~patch.in_a_tube, 6)
    share = stroma * rng.uniform(0.6, 1.8) + 0.3 * patch.noise(40, rng) + 0.35 * patch.noise(7, rng) - 0.5
    # Epithelium and muscle take the red dye.
    return (np.clip(share, 0, 1) * np.where(patch.in_a_tube, 0.2, 1)).astype(np.float32)
