"""Files as converters and cameras write them give the pixels of a plain RGB file."""

import cv2
import numpy as np
import pytest
import tifffile

from macn.errors import SlideError
from macn.geometry import polygons_of
from macn.slides import find_tissue, open_slide, read_header
from tests.slides import files
from tests.slides.czi_files import write_czi

RGB = files.texture(600, 400)
SCALE = {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}


def ome(photometric="rgb", tile=(128, 128), **metadata):
    return {"photometric": photometric, "tile": tile, "metadata": SCALE | metadata}


def everything(path):
    slide = open_slide(path)
    assert slide.mpp == pytest.approx(0.5)
    return slide.read(0, 0, slide.width, slide.height, slide.mpp)


def focal_planes(*blurs):
    return np.stack([cv2.GaussianBlur(RGB, (0, 0), blur) if blur else RGB for blur in blurs])


@pytest.mark.parametrize("tile", [(128, 128), None])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_than_the_container(tmp_path, bits, tile):
    tifffile.imwrite(tmp_path / "a.ome.tiff", RGB.astype(np.uint16) << (bits - 8), **ome(tile=tile))
    assert np.array_equal(everything(tmp_path / "a.ome.tiff"), RGB)


@pytest.mark.parametrize("blurs", [(4, 2, 0, 2), (0, 1), (3, 1, 0)])
def test_the_sharp_plane_is_read(tmp_path, blurs):
    tifffile.imwrite(tmp_path / "a.ome.tiff", focal_planes(*blurs), **ome(axes="ZYXS"))
    files.tiff(tmp_path / "b.tiff", focal_planes(*blurs), compression="lzw")
    assert np.array_equal(everything(tmp_path / "a.ome.tiff"), RGB)
    assert np.array_equal(everything(tmp_path / "b.tiff"), RGB)


@pytest.mark.parametrize(("names", "order"), [(None, [0, 1, 2]), (["Blue", "Green", "Red"], [2, 1, 0])])
def test_separate_channels_are_read_at_every_level(tmp_path, names, order):
    options = ome("minisblack", axes="CYX", **({"Channel": {"Name": names}} if names else {}))
    with tifffile.TiffWriter(tmp_path / "a.ome.tiff") as writer:
        writer.write(RGB.transpose(2, 0, 1)[order], subifds=1, **options)
        writer.write(files.shrunk(RGB, 4).transpose(2, 0, 1)[order], subfiletype=1, **options | {"metadata": None})
    assert np.array_equal(everything(tmp_path / "a.ome.tiff"), RGB)
    slide = open_slide(tmp_path / "a.ome.tiff")
    assert slide.level_for(2) == 1 and np.array_equal(slide.read(0, 0, 150, 100, 2), files.shrunk(RGB, 4))


def test_every_scene_is_read_but_no_label_or_reduced_copy(tmp_path):
    small = files.canvas(300, 200, files.PINK)
    with tifffile.TiffWriter(tmp_path / "a.ome.tiff") as writer:
        writer.write(small, **ome(Name="ScanRegion0"))
        writer.write(RGB, **ome(Name="a.czi #1"))
        writer.write(files.shrunk(RGB, 2), **ome(Name="a.czi #2"))
        writer.write(RGB * 0, **ome(Name="label image"))
        writer.write(small * 0, **ome(Name="glass", PhysicalSizeX=9, PhysicalSizeY=9))
    slide = open_slide(tmp_path / "a.ome.tiff")
    largest, other = slide.header.scenes
    pixels = everything(slide.path)
    assert (largest.number, largest.left, other.number) == (2, 0, 1)
    assert np.array_equal(pixels[:, :600], RGB) and np.array_equal(pixels[:200, other.left :], small)
    assert (pixels[:, 600 : other.left] == 255).all() and (pixels[200:, other.left :] == 255).all()
    assert len(polygons_of(find_tissue(slide))) == 2


@pytest.mark.parametrize(
    ("unit", "per_pixel"),
    [("microns", 0.5), ("Micrometer", 0.5), ("micrometres", 0.5), ("\\u00B5m", 0.5), ("nanometer", 500), ("MM", 5e-4)],
)
def test_imagej_units_in_any_spelling(tmp_path, unit, per_pixel):
    tifffile.imwrite(tmp_path / "a.tif", RGB, imagej=True, resolution=(1 / per_pixel,) * 2, metadata={"unit": unit})
    assert open_slide(tmp_path / "a.tif").mpp == pytest.approx(0.5)


def test_a_preview_is_not_taken_for_the_slide(tmp_path):
    with pytest.raises(SlideError, match=r"b\.vsi: holds only a preview.*OME-TIFF"):
        open_slide(files.tiff(tmp_path / "b.vsi", RGB), 0.5)


@pytest.mark.parametrize("shift", [0, 4])
def test_a_czi_gives_the_sharp_plane_of_every_scene(tmp_path, shift):
    planes = focal_planes(3, 0, 2).astype(np.uint16) << shift if shift else focal_planes(3, 0, 2)
    write_czi(tmp_path / "a.czi", planes, corners=[(-5001, 702), (-3001, 2702)], factors=(1, 2, 4))
    expected = np.full((2400, 2600, 3), 255, np.uint8)
    expected[:400, :600] = expected[2000:, 2000:] = RGB
    assert np.array_equal(everything(tmp_path / "a.czi"), expected)
    slide = open_slide(tmp_path / "a.czi")
    coarse = slide.read(2000, 2000, 150, 100, 2)
    assert slide.level_for(2) == 2 and np.abs(coarse.astype(int) - files.shrunk(RGB, 4)).max() <= 1
    assert slide.read(1000, 1000, 50, 50, 2).min() == 255


def test_a_fluorescence_czi_is_refused(tmp_path):
    write_czi(tmp_path / "a.czi", [RGB[..., :1]])
    with pytest.raises(SlideError, match="not a brightfield RGB"):
        read_header(tmp_path / "a.czi")
