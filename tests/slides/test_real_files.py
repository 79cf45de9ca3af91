"""Files written by scanners and by other tools."""

import json
import shutil

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image

from macn.errors import ScaleError
from macn.manifests import read_manifest
from macn.slides import find_tissue, open_slide, read_header


@pytest.fixture
def folder(real_data):
    return real_data / "formats" / "slides"


@pytest.mark.parametrize(
    ("name", "size", "mpp"),
    [
        ("aperio-jpeg.svs", (2220, 2967), 0.499),
        ("aperio-jpeg2000.svs", (11952, 10249), 0.5026),
        ("dicom/sm_image.dcm", (50, 50), 0.499),
        ("resolution-tag-100x-off.tiff", (2220, 2967), None),
        ("webp.tiff", (2220, 2967), None),
        ("zstd-72dpi.tiff", (10000, 5000), None),
        ("grid-zlib.ome.tiff", (512, 512), None),
    ],
)
def test_size_scale_and_the_same_pixels_from_each_backend(folder, name, size, mpp):
    header = read_header(folder / name)
    assert ((header.width, header.height), header.mpp) == (size, mpp)
    if mpp is None:
        with pytest.raises(ScaleError, match="--mpp"):
            open_slide(folder / name)
    slides = [open_slide(folder / name, 0.5, backend) for backend in header.backends]
    first, *others = (slide.read(size[0] / 2, size[1] / 2, 300, 300, 0.6) for slide in slides)
    assert first.min() < 255 and all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("name", ["grid.png", "grid-zlib.ome.tiff", "grid-jpeg2000.ome.tiff"])
def test_bio_formats_files_match_their_source(folder, name):
    source = np.asarray(Image.open(folder / "grid.png").convert("RGB"), int)
    assert np.abs(open_slide(folder / name, 0.5).read(0, 0, 512, 512, 0.5) - source).mean() < 0.5


@pytest.mark.parametrize("name", ["webp.tiff", "resolution-tag-100x-off.tiff"])
def test_converted_slides_match_their_source(folder, name):
    source, converted = (open_slide(folder / n, 0.5).read(900, 900, 100, 100, 2) for n in ("aperio-jpeg.svs", name))
    assert np.abs(source.astype(int) - converted).mean() < 6


def test_a_fractional_level_lines_up_with_level_0_in_any_window(folder):
    slide = open_slide(folder / "aperio-jpeg2000.svs")
    for piece in sorted(find_tissue(slide).geoms, key=lambda piece: -piece.area)[:3]:
        x, y = (4 * round(value / 4) - 256 for value in piece.representative_point().coords[0])
        coarse = slide.read(x, y, 128, 128, 4 * slide.mpp)
        fine = cv2.resize(slide.read(x, y, 512, 512, slide.mpp), (128, 128), interpolation=cv2.INTER_AREA)
        shift, _ = cv2.phaseCorrelate(*(image[..., 1].astype(float) for image in (coarse, fine)))
        assert shift == pytest.approx((0, 0), abs=0.5)
        assert np.array_equal(slide.read(x + 148, y + 44, 50, 50, 4 * slide.mpp), coarse[11:61, 37:87])


@pytest.mark.parametrize(
    ("name", "mpp", "least", "most"),
    [("transplant", None, 0.1, 0.15), ("hemangioma", 0.5, 0.95, 1), ("sarcoma", 0.5, 0.95, 1)],
)
def test_every_labelled_duct_lies_in_the_tissue(real_data, name, mpp, least, most):
    slide = open_slide(real_data / "liver" / f"{name}.tiff", mpp)
    tissue = find_tissue(slide)
    assert least <= tissue.area / (slide.width * slide.height) <= most
    features = json.loads((real_data / "liver" / f"{name}.geojson").read_text())["features"]
    ducts = [shapely.geometry.shape(f["geometry"]) for f in features if "Bile duct" in str(f["properties"])]
    assert ducts and all(tissue.contains(duct) for duct in ducts)


def test_the_files_of_a_dicom_series_are_one_slide(real_data, tmp_path):
    source = next((real_data / "formats").rglob("sm_image.dcm"))
    for name in ("level-0.dcm", "level-1.dcm"):
        shutil.copy(source, tmp_path / name)
    assert [row.slide.name for row in read_manifest(tmp_path)] == ["level-0.dcm"]
    (tmp_path / "level-1.geojson").write_text("[]")
    assert [row.slide.name for row in read_manifest(tmp_path)] == ["level-1.dcm"]
