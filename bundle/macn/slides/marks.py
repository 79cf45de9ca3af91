"""What lies on the glass, told by its colour and grain. Each image is of the whole overview."""

from dataclasses import dataclass
from functools import cached_property, reduce

import cv2
import numpy as np

# In 8-bit grey levels, on a slide whose tissue is `_USUAL_SHADE` darker than glass.
_USUAL_SHADE = 60
_MIN_TINT = 7  # Stain darkens one channel this much more than another.
_MIN_SHADE = 30  # Anything this much darker than glass is more than uneven lighting.
_MAX_GAIN = 2.5
_HUES = 24

# Optical density in 64ths. The offset keeps the noise of nearly black pixels from passing for grain.
_DENSITY = -np.log((np.arange(256) + 16) / 271)
_DENSITY_64THS = np.round(64 * _DENSITY).astype(np.uint8)


@dataclass(frozen=True)
class Marks:
    """`rgb` is the overview on white glass, at `mpp`."""

    rgb: np.ndarray
    mpp: float

    @property
    def stained(self) -> np.ndarray:
        """Coloured pixels."""
        return self._stained_and_dark[0]

    @cached_property
    def anything(self) -> np.ndarray:
        """Pixels that are coloured or dark."""
        return np.logical_or(*self._stained_and_dark)

    @cached_property
    def reddish(self) -> np.ndarray:
        """Pink, purple, red or brown pixels: the colours of liver cells in H&E and in trichromes."""
        return self.stained & (self.rgb[..., 0] > self.rgb[..., 1])

    def density(self) -> np.ndarray:
        """Of each channel, in 64ths."""
        return cv2.LUT(self.rgb, _DENSITY_64THS)

    def grain(self) -> np.ndarray:
        """The mean difference in optical density between neighbours. Cells make it high, and ink leaves it low."""
        density = cv2.LUT(cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY), _DENSITY.astype(np.float32))
        difference = cv2.blur(density, (3, 3))
        cv2.absdiff(density, difference, dst=difference)
        return cv2.blur(difference, (5, 5), dst=density)

    def has_hue_of(self, sample: np.ndarray) -> np.ndarray:
        """Where the hue is close to one that is not rare among the pixels of `sample`."""
        red, green, blue = cv2.split(self.density())
        total = cv2.add(cv2.add(red, green, dtype=cv2.CV_16U), blue, dtype=cv2.CV_16U)
        shares = [cv2.divide(part, total, scale=_HUES, dtype=cv2.CV_8U) for part in (red, blue)]
        counts = cv2.calcHist(shares, [0, 1], sample.view(np.uint8), [_HUES + 1] * 2, [0, _HUES + 1] * 2)
        is_common = cv2.dilate((counts > 0.002 * counts.sum()).view(np.uint8), np.ones((3, 3), np.uint8))
        return is_common.view(bool)[shares[0], shares[1]]

    @cached_property
    def _stained_and_dark(self) -> tuple[np.ndarray, np.ndarray]:
        """The limit on colour falls with the strength of the stain, so that a faded slide is not lost."""
        red, green, blue = cv2.split(self.rgb)
        pink = green[cv2.subtract(np.minimum(red, blue), green) >= _MIN_TINT // 2]
        shade = 255 - np.percentile(pink, 25) if len(pink) > 0.001 * green.size else _USUAL_SHADE
        gain = np.clip(_USUAL_SHADE / shade, 1, _MAX_GAIN)
        # A low limit would let the noise of single pixels pass.
        absorbed = cv2.split(cv2.bitwise_not(cv2.blur(self.rgb, (3, 3)) if gain > 1.5 else self.rgb))
        most, least = reduce(np.maximum, absorbed), reduce(np.minimum, absorbed)
        # Grey dust darkens the channels a little unequally too, in proportion to its darkness.
        return most - least >= round(_MIN_TINT / gain) + least // 8, most >= _MIN_SHADE
