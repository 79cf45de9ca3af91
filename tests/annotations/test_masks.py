import tracemalloc

import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image
from shapely import box

from macn.annotations import DUCT, Frame, Shape, read_annotations, write_nifti
from macn.errors import AnnotationError
from macn.slides import write_mask

FRAME = Frame(3000, 1000, 0.25)
OBJECT = box(2500, 200, 2540, 220)
# Lies across the borders of tiles, bands and blocks.
RING = box(1000, 230, 1100, 530) - box(1020, 250, 1030, 520)


def draw(ring=1, other=1, dtype=np.uint8):
    mask = np.zeros((1000, 3000), dtype)
    mask[200:220, 2500:2540] = other
    mask[230:530, 1000:1100] = ring
    mask[250:520, 1020:1030] = 0
    return mask


def save(path, mask, **options):
    if path.suffix == ".png":
        Image.fromarray(mask).save(path, compress_level=1)
    elif path.suffix == ".tiff":
        tifffile.imwrite(path, mask, **options)
    else:
        nibabel.save(nibabel.Nifti1Image(mask.T[..., None], np.eye(4)), path)
    return path


def assert_both_found(annotations):
    small, large = sorted(annotations.of(DUCT), key=lambda outline: outline.area)
    assert small.equals(OBJECT)
    assert large.equals(RING)


@pytest.mark.parametrize(
    ("name", "values", "options"),
    [
        ("0-1.png", (1, 1), {}),
        ("0-255.png", (255, 255), {}),
        ("one-bit.png", (1, 1, bool), {}),
        ("instances.png", (7, 40_000, np.uint16), {}),
        ("one-strip.tiff", (1, 1, bool), {}),
        ("rows.tiff", (255, 255), {"rowsperstrip": 1, "compression": "lzw"}),
        ("tiles.tiff", (2, 100_000, np.uint32), {"tile": (256, 256), "compression": "zlib"}),
        ("plain.nii", (1, 1), {}),
        ("floats.nii.gz", (1, 2, np.float32), {}),
    ],
)
def test_objects_land_where_they_were_drawn(tmp_path, name, values, options):
    assert_both_found(read_annotations(save(tmp_path / name, draw(*values), **options), FRAME))


@pytest.mark.parametrize("mode", ["P", "RGB", "RGBA", "LA"])
def test_png_modes(tmp_path, mode):
    Image.fromarray(draw(255, 255)).convert(mode).save(tmp_path / "mask.png", compress_level=1)
    assert_both_found(read_annotations(tmp_path / "mask.png", FRAME))


def test_an_instance_is_one_object_whatever_it_touches(tmp_path):
    annotations = read_annotations(save(tmp_path / "mask.png", np.array([[1, 1, 2, 0, 2, 2]], np.uint8)))
    assert [outline.area for outline in annotations.of(DUCT)] == [2, 3]


@pytest.mark.parametrize("step", [1, 2, 10])
def test_macn_reads_the_masks_it_writes(tmp_path, step):
    size = 3000 // step, 1000 // step
    write_mask(tmp_path / "mask.tiff", [(1, OBJECT), (1, RING)], *size, step, 0.25 * step)
    write_nifti(tmp_path / "mask.nii.gz", [Shape(DUCT, OBJECT), Shape(DUCT, RING)], *size, step, 0.25 * step)
    assert_both_found(read_annotations(tmp_path / "mask.tiff", FRAME))
    assert_both_found(read_annotations(tmp_path / "mask.nii.gz", FRAME))


def test_a_coarse_mask_stops_at_the_edge_of_the_slide(tmp_path):
    write_mask(tmp_path / "mask.tiff", [(1, box(0, 0, 200, 200))], 53, 27, 0.5 / 0.263, 0.5)
    [duct] = read_annotations(tmp_path / "mask.tiff", Frame(100, 50, 0.263)).of(DUCT)
    assert duct.equals(box(0, 0, 100, 50))


@pytest.mark.parametrize(
    ("name", "shape", "options", "message"),
    [
        ("half.png", (500, 1500), {}, "1500x500 px, but the slide is 3000x1000"),
        ("half.tiff", (500, 1500), {}, "states its µm/px"),
        ("crop.tiff", (500, 1400), {"resolution": (20_000, 20_000), "resolutionunit": "centimeter"}, "at 0.5 µm/px"),
        ("swapped.nii", (3000, 1000), {}, "axes look swapped"),
    ],
)
def test_a_mask_of_another_shape_is_refused(tmp_path, name, shape, options, message):
    with pytest.raises(AnnotationError, match=message):
        read_annotations(save(tmp_path / name, np.zeros(shape, np.uint8), **options), FRAME)


@pytest.mark.parametrize(
    ("name", "mask", "options", "message"),
    [
        ("colour.png", np.full((4, 4, 3), (200, 0, 90), np.uint8), {}, "colour picture"),
        ("noise.png", np.random.default_rng(0).integers(0, 256, (200, 200), np.uint8), {}, "picture or in noise"),
        ("smoothed.png", np.array([[0, 128, 255, 255, 255, 3]], np.uint8), {}, "greys"),
        ("classes.png", np.array([[1, 0, 2, 0] * 9], np.uint8), {}, "classes, not instances"),
        ("lossy.tiff", np.ones((16, 16), np.uint8), {"compression": "jpeg"}, "JPEG"),
        ("stack.tiff", np.ones((2, 16, 16), np.uint8), {}, "several planes"),
        ("probabilities.tiff", np.full((8, 8), 0.5, np.float32), {}, "whole numbers"),
        ("undefined.tiff", np.full((8, 8), np.nan, np.float32), {}, "whole numbers"),
        ("negative.nii", np.full((8, 8), -1, np.int16), {}, "whole numbers"),
        ("volume.nii", np.ones((8, 8, 8), np.uint8), {}, "shape"),
    ],
)
def test_what_is_no_mask_is_refused(tmp_path, name, mask, options, message):
    with pytest.raises(AnnotationError, match=f"{name}: .*{message}"):
        read_annotations(save(tmp_path / name, mask, **options))


@pytest.mark.parametrize("name", ["cut.png", "cut.tiff", "cut.nii", "cut.nii.gz"])
def test_a_truncated_mask_is_refused(tmp_path, name):
    path = save(tmp_path / name, draw())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(AnnotationError, match=name):
        read_annotations(path)


@pytest.mark.parametrize("name", ["mask.nii", "mask.nii.gz"])
def test_nibabel_reads_what_is_written(tmp_path, name):
    for folder in "ab":
        write_nifti(tmp_path / folder / name, [Shape(DUCT, OBJECT), Shape(DUCT, RING)], 3000, 1000, 1, 0.25)
    assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()

    image = nibabel.load(tmp_path / "a" / name)
    assert np.array_equal(image.dataobj, draw().T)
    assert image.get_data_dtype() == np.uint8
    assert (image.header.get_zooms(), image.header.get_xyzt_units()[0]) == ((0.25, 0.25), "micron")


@pytest.mark.parametrize("name", ["wide.tiff", "wide.nii"])
def test_memory_does_not_follow_the_size_of_the_mask(tmp_path, name):
    width, height, duct = 40_000, 2_500, box(39_000, 100, 39_100, 2_400)
    tracemalloc.start()
    try:
        if name == "wide.tiff":
            write_mask(tmp_path / name, [(1, duct)], width, height, 1, 0.25)
        else:
            write_nifti(tmp_path / name, [Shape(DUCT, duct)], width, height, 1, 0.25)
        [read] = read_annotations(tmp_path / name).of(DUCT)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        (tmp_path / name).unlink()
    assert read.equals(duct)
    assert peak < width * height / 2
