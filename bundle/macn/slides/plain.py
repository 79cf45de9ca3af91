"""Images without tiles, which are decoded whole."""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

MAX_UNTILED_PIXELS = 200_000_000

_SIGNATURES: dict[bytes, Callable[[Path], ImageFile]] = {
    b"\x89PNG": PngImageFile,
    b"\xff\xd8\xff": JpegImageFile,
    b"BM": BmpImageFile,
}


def open_image(path: Path) -> ImageFile | None:
    """A PNG, JPEG or BMP file, not yet decoded; None for anything else."""
    with path.open("rb") as file:
        start = file.read(4)
    # Image.open would apply Pillow's own size limit in place of ours.
    return next((kind(path) for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)


def over_white(pixels: np.ndarray, premultiplied: bool = False) -> np.ndarray:
    """RGB or RGBA pixels as contiguous RGB, white where they are transparent."""
    if pixels.shape[2] == 3:
        return np.ascontiguousarray(pixels)
    rgb = cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB)
    alpha = cv2.extractChannel(pixels, 3)
    if alpha.min() == 255:
        return rgb
    alpha = cv2.merge([alpha] * 3)
    return cv2.add(rgb if premultiplied else cv2.multiply(rgb, alpha, scale=1 / 255), 255 - alpha)


class PlainReader:
    """Serves windows of a PNG, JPEG or BMP file from memory."""

    def __init__(self, path: Path) -> None:
        image = open_image(path)
        if image is None:
            raise ValueError("no longer an image")
        with image:
            self._pixels = over_white(np.asarray(image.convert("RGBA" if image.has_transparency_data else "RGB")))
        self.nbytes = self._pixels.nbytes

    def read(self, level: int, x: int, y: int, width: int, height: int) -> np.ndarray:
        return self._pixels[y : y + height, x : x + width].copy()
