import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from macn.errors import SlideError
from macn.slides import open_slide, read_header
from macn.slides.backends import MAX_OPEN
from tests.slides import files

RGB = files.texture(1103, 701)
WINDOW = 200.5, 100, 400, 300, 0.7


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return files.svs(tmp_path_factory.mktemp("backends") / "a.svs", RGB, factors=(1, 4, 16))


def run(code, *arguments, folder):
    return subprocess.run([sys.executable, "-c", code, *arguments], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("backend", files.BACKENDS)
def test_all_backends_give_the_stored_pixels(path, backend):
    slide = open_slide(path, backend=backend)
    for page, step in (0, 1), (2, 4), (3, 16):
        stored = tifffile.imread(path, key=page)
        height, width = stored.shape[:2]
        for x, y in (0, 0), (width // 2, height // 3), (width - 9, height - 7):
            assert np.array_equal(slide.read(x * step, y * step, width - x, height - y, step / 4), stored[y:, x:])


@files.needs_cucim
def test_cucim_is_chosen_only_for_files_it_reads_rightly(path, tmp_path):
    assert read_header(path).backend == "cucim"
    risky = files.tiff(tmp_path / "a.tiff", RGB, compression="zlib", predictor=True)
    assert read_header(risky).backend == "openslide"
    with pytest.raises(SlideError, match="Use openslide or tifffile"):
        open_slide(risky, backend="cucim")


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zlib", "predictor": True},
        {"compression": "lzw"},
        {"compression": "zstd"},
        {"compression": "webp", "compressionargs": {"lossless": True}},
        {"compression": "jpeg2000", "compressionargs": {"reversible": True}},
        {"compression": None, "tile": (48, 112)},
        {"compression": "lzw", "tile": None},
        {"compression": "zlib", "planarconfig": "separate"},
        {"compression": None, "planarconfig": "separate", "tile": None},
        {"compression": "zlib", "bitspersample": 16},
    ],
    ids=str,
)
def test_any_lossless_tiff_reads_exactly(tmp_path, options):
    rgb = RGB[:300, :400]
    stored = rgb.transpose(2, 0, 1) if "planarconfig" in options else rgb
    stored = stored.astype(np.uint16) * 257 if "bitspersample" in options else stored
    path = files.tiff(tmp_path / "a.tiff", stored, **options)
    for backend in read_header(path).backends:
        assert np.array_equal(open_slide(path, backend=backend).read(130, 70, 270, 230, 0.5), rgb[70:, 130:])


def test_ome_sub_resolutions_are_read(tmp_path):
    slide = open_slide(files.ome(tmp_path / "a.ome.tif", RGB, [2, 4], PhysicalSizeX=0.5, PhysicalSizeY=0.5))
    assert slide.level_for(2.0) == 2
    assert np.array_equal(slide.read(400, 400, 100, 60, 2.0), files.shrunk(RGB, 4)[100:160, 100:200])


@pytest.mark.parametrize("name", ["a.png", "a.tiff"])
def test_transparent_is_white(tmp_path, name):
    rgba = files.canvas(512, 256, (*files.PINK, 255))
    rgba[:, 256:] = 0
    rgba[:, 256] = 0, 0, 0, 155
    if name == "a.png":
        Image.fromarray(rgba).save(tmp_path / name)
    else:
        files.tiff(tmp_path / name, rgba, compression="zlib", extrasamples=["unassalpha"])
    row = open_slide(tmp_path / name, 0.5).read(255, 9, 3, 1, 0.5)[0]
    assert row.tolist() == [list(files.PINK), [100] * 3, [255] * 3]


def test_absent_tiles_are_white(tmp_path):
    tiles = iter([files.canvas(256, 256, files.PINK), None])
    path = files.tiff(tmp_path / "a.tiff", tiles, shape=(256, 512, 3), dtype="u1")
    for backend in read_header(path).backends:
        assert (open_slide(path, backend=backend).read(256, 0, 256, 256, 0.5) == 255).all()


@pytest.mark.parametrize("backend", [*files.BACKENDS, "pillow"])
def test_colour_profiles_are_ignored(tmp_path, backend):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    profile = profile.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")  # Swaps red, blue.
    rgb = files.canvas(256, 256, (200, 100, 40))
    if backend == "pillow":
        Image.fromarray(rgb).save(path := tmp_path / "a.png", icc_profile=profile)
    else:
        path = files.tiff(tmp_path / "a.tiff", rgb, iccprofile=profile)
    assert open_slide(path, 0.5, backend).read(9, 9, 1, 1, 0.5)[0, 0] == pytest.approx((200, 100, 40), abs=2)


@pytest.mark.parametrize("backend", files.BACKENDS)
@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_bad_tile_is_named_and_spoils_no_other_read(tmp_path, backend, keep):
    slide = open_slide(files.zero_tile(files.tiff(tmp_path / "bad.tiff", RGB), 6, keep), backend=backend)
    before = slide.read(0, 0, 200, 200, 0.5)
    with pytest.raises(SlideError, match=r"bad\.tiff.*\(300, 280\) and \(400, 330\)"):
        slide.read(300, 280, 100, 50, 0.5)
    assert np.array_equal(slide.read(0, 0, 200, 200, 0.5), before)


def test_a_file_written_anew_is_read_anew(tmp_path):
    for colour in files.PINK, files.GLASS:
        path = files.tiff(tmp_path / "a.tiff", files.canvas(64, 64, colour), compression="zlib")
        assert tuple(open_slide(path).read(0, 0, 1, 1, 0.5)[0, 0]) == colour


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods()[:2])
def test_worker_processes_read_what_the_parent_read(path, method):
    # A spawned worker would spend seconds importing MONAI, to run code that is the same for all backends.
    backends = read_header(path).backends if method == "fork" else ["tifffile"]
    slides = [open_slide(path, backend=backend) for backend in backends]
    expected = [slide.read(*WINDOW) for slide in slides][-1]
    with multiprocessing.get_context(method).Pool(2) as pool:
        for result in [pool.apply_async(slide.read, WINDOW) for slide in slides * 4]:
            assert np.array_equal(result.get(timeout=120), expected)


@pytest.mark.parametrize("backend", files.BACKENDS)
def test_threads_share_a_slide(path, backend):
    slide = open_slide(path, backend=backend)

    def read(i):
        return slide.read(i * 20, i * 9, 300, 300, 0.25)

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(read, range(24))), [read(i) for i in range(24)])


@pytest.mark.skipif(sys.platform != "linux", reason="counts files in /proc")
@pytest.mark.parametrize("backend", files.BACKENDS)
def test_many_slides_keep_few_files_open(tmp_path, backend):
    content = files.tiff(tmp_path / "a.tiff", RGB[:64, :64]).read_bytes()
    slides = []
    for i in range(300):
        (path := tmp_path / f"{i}.tiff").write_bytes(content)
        slides.append(open_slide(path, backend=backend))
        slides[-1].read(0, 0, 8, 8, 0.5)
    assert sum(link.resolve().parent == tmp_path for link in Path("/proc/self/fd").iterdir()) <= 2 * MAX_OPEN


def test_without_cucim_tifffile_is_chosen_and_headers_need_no_torch(path, tmp_path):
    code = """import sys
sys.modules["cucim"] = None
from macn.slides import open_slide
print(open_slide(sys.argv[1]).backend, "torch" in sys.modules, "monai" in sys.modules)"""
    assert run(code, path, folder=tmp_path).stdout == "tifffile False False\n"


@files.needs_cucim
def test_cucim_prints_nothing_and_leaves_no_log(path, tmp_path):
    code = """import sys, torch  # It loads cuFile; MONAI would only add seconds.
from macn.slides.wsi_readers import _quiet_cufile
with _quiet_cufile():
    from cucim import CuImage
    CuImage(sys.argv[1])
print(CuImage(sys.argv[1]).shape)"""
    assert run(code, path, folder=tmp_path).stdout == "[701, 1103, 3]\n"
    assert not list(tmp_path.iterdir())
