import shutil
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from macn.errors import ScaleError, SlideError
from macn.slides import fingerprint, open_slide, read_header
from tests.slides import files

FLUORESCENCE = {"photometric": "minisblack", "metadata": {"Channel": {"Name": ["DAPI", "CK7", "CD31"]}}}
RGB = files.texture(600, 400)


def png(path, **options):
    Image.fromarray(RGB).save(path, **options)
    return path


def imagej(path):
    tifffile.imwrite(path, RGB, imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    return path


@pytest.mark.parametrize(
    ("name", "write", "source"),
    [
        ("a.tiff", lambda path: files.tiff(path, RGB, 0.25), "TIFF resolution"),
        ("a.tiff", lambda path: files.tiff(path, RGB, resolution=(101600,) * 2, resolutionunit="inch"), "TIFF"),
        ("a.tif", imagej, "TIFF resolution"),
        ("a.svs", lambda path: files.svs(path, RGB, "AppMag = 40|MPP = 0.25"), "Aperio"),
        ("a.svs", lambda path: files.svs(path, RGB, "MPP = 0,25|Date = 1"), "Aperio"),
        ("a.ome.tif", lambda path: files.ome(path, RGB, [4], PhysicalSizeX=0.25, PhysicalSizeY=0.25), "OME"),
        ("a.ome.tif", lambda path: files.ome(path, RGB, [4], PhysicalSizeX=250, PhysicalSizeXUnit="nm"), "OME"),
        ("a.png", lambda path: png(path, dpi=(101600, 101600)), "image resolution"),
    ],
)
def test_a_stated_scale_is_read(tmp_path, name, write, source):
    slide = open_slide(write(tmp_path / name))
    assert (slide.width, slide.height, slide.mpp) == (600, 400, pytest.approx(0.25))
    assert source in slide.mpp_source
    assert np.abs(slide.read(0, 0, 600, 400, slide.mpp).astype(int) - RGB).mean() < 8


@pytest.mark.parametrize(
    ("name", "write", "reason"),
    [
        ("a.tiff", lambda path: files.tiff(path, RGB, None), "doesn't state"),
        ("a.tiff", lambda path: files.tiff(path, RGB, resolution=(72, 72), resolutionunit="inch"), "352.8"),
        ("a.tiff", lambda path: files.tiff(path, RGB, 0.0025), "0.0025"),
        ("a.tiff", lambda path: files.tiff(path, RGB, 25), "25 µm"),
        ("a.tiff", lambda path: files.tiff(path, RGB, resolution=(40000, 20000)), "not square"),
        ("a.svs", lambda path: files.svs(path, RGB, "AppMag = 40"), "doesn't state"),
        ("a.svs", lambda path: files.svs(path, RGB, "MPP = unknown"), "not believable"),
        ("a.ome.tif", lambda path: files.ome(path, RGB, [4]), "doesn't state"),
        ("a.jpg", lambda path: png(path, dpi=(300, 300)), "84.67"),
        ("a.bmp", png, "not believable"),
    ],
)
def test_no_scale_is_invented(tmp_path, name, write, reason):
    path = write(tmp_path / name)
    header = read_header(path)
    assert header.mpp is None and reason in header.mpp_problem
    with pytest.raises(ScaleError, match=rf"{name}.*--mpp.*manifest's `mpp` column"):
        open_slide(path)
    assert open_slide(path, 0.4).mpp == 0.4


@pytest.mark.parametrize("mpp", [0, -1, 40, float("nan")])
def test_a_given_scale_must_be_believable_too(tmp_path, mpp):
    with pytest.raises(ScaleError, match="given"):
        open_slide(files.tiff(tmp_path / "a.tiff", RGB), mpp)


def test_labels_and_thumbnails_are_not_levels(tmp_path):
    for path in files.svs(tmp_path / "a.svs", RGB, factors=(1, 4)), files.ome(tmp_path / "a.ome.tif", RGB, [4]):
        assert [level.downsample for level in read_header(path).levels] == [1, 4]


def test_the_origin_is_the_corner_of_the_scanned_area(tmp_path):
    rgb = files.disc(files.canvas(512, 512), 10, 10, 6)
    slide = open_slide(files.scn(tmp_path / "a.scn", rgb, 1000, 2000, size=4000))
    assert (slide.origin, slide.width, slide.mpp) == ((1000, 2000), 4000, 0.5)
    patch = slide.read(990, 1990, 40, 40, 0.5)
    assert files.dark_mark(patch)[0] == pytest.approx((20, 20), abs=0.1)
    assert (patch[:10] == 255).all() and (patch[:, :10] == 255).all()
    assert open_slide(files.tiff(tmp_path / "a.tiff", rgb)).origin == (0, 0)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("grey.png", lambda path: Image.fromarray(RGB[..., 0]).save(path)),
        ("grey.tiff", lambda path: files.tiff(path, RGB[..., 0], photometric="minisblack", compression="zlib")),
        ("float.tiff", lambda path: files.tiff(path, RGB.astype("float32"), compression=None)),
        ("channels.ome.tif", lambda path: tifffile.imwrite(path, RGB.transpose(2, 0, 1), **FLUORESCENCE)),
    ],
)
def test_what_is_not_brightfield_rgb_is_refused(tmp_path, name, write):
    write(tmp_path / name)
    with pytest.raises(SlideError, match=f"{name}.*not a brightfield RGB"):
        read_header(tmp_path / name)


def test_a_huge_untiled_image_is_refused_from_its_header(tmp_path):
    small = png(tmp_path / "a.png").read_bytes()
    chunk = b"IHDR" + struct.pack(">II", 30000, 30000) + small[24:29]
    (tmp_path / "a.png").write_bytes(small[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + small[33:])
    strips = (zlib.compress(b"") for _ in range(30))
    files.tiff(
        tmp_path / "a.tiff", strips, shape=(30000, 30000, 3), dtype="u1", tile=None, rowsperstrip=1000, compression=8
    )
    for name in "a.png", "a.tiff":
        with pytest.raises(SlideError, match="200 megapixels"):
            read_header(tmp_path / name)


def test_unusable_files_are_named_with_the_cause(tmp_path):
    whole = files.tiff(tmp_path / "whole.tiff", RGB).read_bytes()
    for name, content, cause in [
        ("empty.svs", b"", "not a slide format"),
        ("text.tiff", b"slide,annotations", "not a slide format"),
        ("half.tiff", whole[: len(whole) // 2], "incomplete"),
        ("start.tiff", whole[:20], "incomplete"),
        ("alone.mrxs", png(tmp_path / "a.jpg").read_bytes(), "data folder"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(SlideError, match=f"{name}.*{cause}"):
            read_header(tmp_path / name)
    with pytest.raises(SlideError, match=r"absent\.svs.*No such file"):
        read_header(tmp_path / "absent.svs")
    with pytest.raises(SlideError, match="is a folder"):
        read_header(tmp_path)


def test_a_fingerprint_follows_content_and_not_the_name(tmp_path):
    path = files.tiff(tmp_path / "a.tiff", RGB)
    copy = shutil.copy(path, tmp_path / "b.svs")
    assert fingerprint(copy) == fingerprint(path)
    assert fingerprint(files.zero_tile(copy, 2)) != fingerprint(path)
    with pytest.raises(SlideError, match="absent"):
        fingerprint(tmp_path / "absent.svs")
