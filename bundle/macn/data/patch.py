"""A training patch while it is being augmented."""

from dataclasses import dataclass

import cv2
import numpy as np

from macn.classes import TUBES


@dataclass(frozen=True)
class Patch:
    """A square of uint8 RGB at `mpp` µm per pixel, and for each class an image of 0, 1 and UNLABELLED."""

    rgb: np.ndarray
    labels: dict[str, np.ndarray]
    mpp: float

    @property
    def side(self) -> int:
        return len(self.rgb)

    def inside(self, *names: str) -> np.ndarray:
        """Where any of these classes is labelled."""
        return np.any([self.labels[name] == 1 for name in names], axis=0)

    @property
    def in_a_tube(self) -> np.ndarray:
        return self.inside(*TUBES)

    def noise(self, grain_um: float, rng: np.random.Generator) -> np.ndarray:
        """A smooth random field with a spread of about 1, whose hills are about `grain_um` apart."""
        cells = int(np.clip(self.side * self.mpp / grain_um, 2, self.side))
        coarse = rng.standard_normal((cells, cells), np.float32)
        return cv2.resize(coarse, (self.side, self.side), interpolation=cv2.INTER_CUBIC)

    def blobs(self, count: int, radii_um: tuple[float, float], rng: np.random.Generator) -> np.ndarray:
        """An image that is 1 in some random ellipses, and 0 elsewhere."""
        image = np.zeros((self.side, self.side), np.float32)
        for _ in range(count):
            width = 2 * rng.uniform(*radii_um) / self.mpp
            box = tuple(rng.uniform(0, self.side, 2)), (width, width * rng.uniform(0.4, 1)), rng.uniform(0, 180)
            cv2.ellipse(image, box, 1, cv2.FILLED)
        return image

    def blurred(self, image: np.ndarray, sigma_um: float) -> np.ndarray:
        return cv2.GaussianBlur(image.astype(np.float32), (0, 0), sigma_um / self.mpp)
