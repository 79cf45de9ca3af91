"""Small slide files, written with tifffile alone so that they don't depend on the code under test."""

import io
import math

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from macn.slides.header import cucim_works

PINK = (205, 120, 180)
GLASS = (243, 242, 244)
needs_cucim = pytest.mark.skipif(not cucim_works(), reason="cuCIM is not installed, or can't start on this kernel")
BACKENDS = [pytest.param("cucim", marks=needs_cucim), "openslide", "tifffile"]
_JPEG = {"compression": "jpeg", "compressionargs": {"level": 95}}


def canvas(width, height, colour=GLASS):
    return np.full((height, width, len(colour)), colour, np.uint8)


def texture(width, height, grain=6, seed=0):
    coarse = np.random.default_rng(seed).integers(30, 220, (height // grain + 1, width // grain + 1, 3), np.uint8)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def disc(rgb, x, y, radius, colour=(0, 0, 0)):
    """Draw a smooth-edged disc. Pixel centres lie at halves, where OpenCV has them at whole numbers."""
    centre = round((x - 0.5) * 16), round((y - 0.5) * 16)
    return cv2.circle(rgb, centre, round(radius * 16), colour, -1, cv2.LINE_AA, shift=4)


def dark_mark(rgb):
    """The (x, y) centre and the area of a black mark on glass."""
    weight = np.clip((GLASS[1] - rgb[..., 1].astype(float)) / GLASS[1], 0, 1)
    weight[weight < 0.03] = 0
    rows, columns = np.indices(weight.shape) + 0.5
    return (np.average(columns, weights=weight), np.average(rows, weights=weight)), weight.sum()


def shrunk(rgb, factor):
    """A level as scanners make it: whole boxes of pixels, the remainder dropped."""
    height, width = rgb.shape[0] // factor, rgb.shape[1] // factor
    return cv2.resize(rgb[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)


def tiff(path, rgb, mpp=0.5, factors=(1,), **options):
    """A pyramid of JPEG tiles, unless `options` say otherwise."""
    options = {"tile": (256, 256), "photometric": "rgb", "metadata": None} | (
        options if "compression" in options else _JPEG | options
    )
    with tifffile.TiffWriter(path) as writer:
        for factor in factors:
            scale = {"resolution": (1e4 / mpp / factor,) * 2, "resolutionunit": "centimeter"} if mpp else {}
            writer.write(rgb if factor == 1 else shrunk(rgb, factor), subfiletype=int(factor > 1), **scale | options)
    return path


def svs(path, rgb, fields="MPP = 0.25", factors=(1,)):
    """An Aperio file with a thumbnail, and a black label that is larger than the coarser levels."""
    common = {"photometric": "rgb", "metadata": None}
    with tifffile.TiffWriter(path) as writer:
        for factor in factors:
            description = f"Aperio Image Library v12.0.15\r\n{rgb.shape[1]}x{rgb.shape[0]} (256x256) JPEG/RGB|{fields}"
            writer.write(shrunk(rgb, factor), tile=(256, 256), description=description, **_JPEG, **common)
            if factor == 1:
                writer.write(shrunk(rgb, 8), description="Aperio Image Library v12.0.15\nthumbnail", **common)
        label = shrunk(rgb, 2) * 0
        writer.write(label, subfiletype=1, description="Aperio Image Library v12.0.15\nlabel 1x1", **common)
    return path


def ome(path, rgb, factors, **pixels):
    """An OME-TIFF whose first image is a label and whose second has sub-resolutions."""
    options = {"tile": (128, 128), "photometric": "rgb", "compression": "zlib"}
    with tifffile.TiffWriter(path, ome=True) as writer:
        writer.write(shrunk(rgb, 2) * 0, metadata={"Name": "label", "PhysicalSizeX": 9, "PhysicalSizeY": 9}, **options)
        writer.write(rgb, subifds=len(factors), metadata=pixels, **options)
        for factor in factors:
            writer.write(shrunk(rgb, factor), subfiletype=1, **options)
    return path


def scn(path, rgb, x, y, size):
    """A Leica file at 0.5 µm per pixel, scanned only at (x, y) of a square canvas."""
    height, width = rgb.shape[:2]
    description = f"""<?xml version="1.0"?>
    <scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
      <collection sizeX="{size * 500}" sizeY="{size * 500}"><image>
        <creationDate>2020-01-01T00:00:00Z</creationDate><device model="m" version="1"/>
        <pixels><dimension sizeX="{width}" sizeY="{height}" r="0" ifd="0"/></pixels>
        <view sizeX="{width * 500}" sizeY="{height * 500}" offsetX="{x * 500}" offsetY="{y * 500}"/>
        <scanSettings>
          <objectiveSettings><objective>20</objective></objectiveSettings>
          <illuminationSettings>
            <numericalAperture>0.4</numericalAperture><illuminationSource>brightfield</illuminationSource>
          </illuminationSettings>
        </scanSettings>
      </image></collection>
    </scn>"""
    return tiff(path, rgb, description=description, compression="zlib")


def two_corners(path, width, height, mpp, corner_px):
    """A huge canvas of one level: glass, with tissue at the top left and the bottom right."""
    side = 512

    def jpeg(rgb):
        Image.fromarray(rgb).save(encoded := io.BytesIO(), "JPEG")
        return encoded.getvalue()

    glass, tissue = jpeg(canvas(side, side)), jpeg(canvas(side, side, PINK))
    across, down, corner = math.ceil(width / side), math.ceil(height / side), corner_px // side
    tiles = (
        tissue if max(i, j) < corner or max(across - i, down - j) <= corner else glass
        for j in range(down)
        for i in range(across)
    )
    return tiff(path, tiles, mpp, shape=(height, width, 3), dtype=np.uint8, tile=(side, side), compression="jpeg")


def zero_tile(path, index, keep=0.0):
    """Overwrite a level-0 tile with zeros, except for the fraction `keep` at its start."""
    with tifffile.TiffFile(path) as file:
        offset, count = file.pages[0].dataoffsets[index], file.pages[0].databytecounts[index]
    with path.open("r+b") as file:
        file.seek(offset + int(count * keep))
        file.write(bytes(count - int(count * keep)))
    return path
