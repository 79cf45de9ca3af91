"""What a slide's header says, and which backends are known to decode such a file rightly. No pixels are read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import openslide
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFile, TiffPage

from macn.errors import SlideError
from macn.files import is_cut_short
from macn.slides import czi
from macn.slides.identity import check_readable
from macn.slides.plain import MAX_UNTILED_PIXELS, open_image
from macn.slides.scale import Claim, dpi_claims, judge, openslide_claims, tiff_claims
from macn.slides.tiff_scenes import Scene, canvas_of

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_APERIO_JPEG2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
_OPENSLIDE_CODECS = (COMPRESSION.JPEG, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE)
_TO_PYRAMID = "`vips tiffsave IN OUT.tiff --tile --pyramid --compression jpeg`"


@dataclass(frozen=True)
class Level:
    """One stored resolution. A pixel of it is `downsample` level-0 pixels wide."""

    width: int
    height: int
    downsample: float


@dataclass(frozen=True)
class SceneBox:
    """Where one of a file's several scanned areas lies on the slide, in level-0 pixels. They all start at y = 0."""

    number: int
    left: int
    width: int


@dataclass(frozen=True)
class Header:
    """A slide's description. Without a believable scale `mpp` is None, and `mpp_problem` says why."""

    path: Path
    levels: tuple[Level, ...]
    mpp: float | None
    mpp_source: str | None
    mpp_problem: str | None
    backends: tuple[str, ...]  # Those that are installed and right for this file, best first.
    origin: tuple[int, int]  # Where QuPath puts (0, 0).
    modified_ns: int
    scenes: tuple[SceneBox, ...] = ()  # Only of a file whose scenes a viewer opens one by one.

    @property
    def width(self) -> int:
        return self.levels[0].width

    @property
    def height(self) -> int:
        return self.levels[0].height

    @property
    def backend(self) -> str:
        return self.backends[0]


@dataclass(frozen=True)
class _Layout:
    sizes: Sequence[tuple[int, int]]
    claims: list[Claim]
    backends: list[str]
    origin: tuple[int, int] = (0, 0)
    scenes: tuple[SceneBox, ...] = ()


def read_header(path: str | Path, mpp: float | None = None) -> Header:
    """Describe a slide, even one with no believable scale. A given `mpp` overrides the file's."""
    path = Path(path).absolute()
    check_readable(path)
    if path.is_dir():
        raise SlideError(f"{path}: is a folder. Name the slide's file; for DICOM, any one file of the series.")
    try:
        modified_ns = path.stat().st_mtime_ns
        layout = _layout(path)
    except SlideError:
        raise
    except (FileNotFoundError, PermissionError) as error:
        raise SlideError(f"{path}: can't be opened ({error.strerror}). Check the path and its permissions.") from error
    except Exception as error:  # Parsers raise anything at all on damaged files.
        raise SlideError(
            f"{path}: is damaged, incomplete or of a kind that can't be read ({error}). Copy or export it again."
        ) from error
    levels = tuple(Level(*size, _downsample(layout.sizes[0], size)) for size in layout.sizes)
    scale = judge(layout.claims if mpp is None else [Claim(mpp, mpp, "given")])
    return Header(path, levels, *scale, tuple(layout.backends), layout.origin, modified_ns, layout.scenes)


def _downsample(base: tuple[int, int], size: tuple[int, int]) -> float:
    """Scanners shrink by a whole factor and round the size, so a ratio of 4.0002 means 4."""
    ratio = max(base) / max(size)
    for whole in (2 ** round(math.log2(ratio)), round(ratio)):
        if all(abs(full / whole - reduced) < 1 for full, reduced in zip(base, size, strict=True)):
            return float(whole)
    return ratio


def _layout(path: Path) -> _Layout:
    with path.open("rb") as file:
        start = file.read(16)
    if start.startswith(czi.SIGNATURE):
        return _czi_layout(path)
    vendor = openslide.OpenSlide.detect_format(path)
    if vendor in (None, "generic-tiff", "aperio") and start.startswith(_TIFF_SIGNATURES):
        return _tiff_layout(path, vendor)
    if vendor:
        return _openslide_layout(path)
    if path.suffix.lower() == ".mrxs":  # By itself it would pass for a small JPEG.
        raise SlideError(f"{path}: its data folder '{path.stem}' is missing or incomplete. Copy it beside the file.")
    return _plain_layout(path)


def _openslide_layout(path: Path) -> _Layout:
    with openslide.OpenSlide(path) as slide:
        origin = int(slide.properties.get("openslide.bounds-x", 0)), int(slide.properties.get("openslide.bounds-y", 0))
        return _Layout(slide.level_dimensions, list(openslide_claims(slide.properties)), ["openslide"], origin)


def _czi_layout(path: Path) -> _Layout:
    layout = czi.czi_layout(path)
    if not layout.is_rgb:
        raise _not_rgb(path, "greyscale or fluorescence channels")
    return _Layout(layout.sizes, layout.claims, ["czifile"])


def _plain_layout(path: Path) -> _Layout:
    image = open_image(path)
    if image is None:
        raise SlideError(f"{path}: is not a slide format that MACN reads. Export it as OME-TIFF, as QuPath can.")
    with image:
        if image.mode not in ("RGB", "RGBA", "P", "CMYK"):
            raise _not_rgb(path, "greyscale")
        _check_untiled(path, *image.size)
        return _Layout([image.size], list(dpi_claims(image.info.get("dpi"))), ["pillow"])


def _tiff_layout(path: Path, vendor: str | None) -> _Layout:
    with TiffFile(path) as tiff:
        canvas = canvas_of(tiff)
        for scene in canvas.scenes:
            _check_scene(path, scene)
        first = canvas.scenes[0]
        backends = ["tifffile"] if _suits_tifffile(first.base, vendor) else []
        # The other backends know only of the first focal plane.
        if vendor and not tiff.is_ome and (len(first.planes) == 1 or not backends):
            pages = [image[0] for image in first.planes[0]]
            if _suits_openslide(path, vendor, pages, canvas.sizes):
                if _is_plain_jpeg(path, tiff, vendor, pages):
                    # OpenSlide takes four times as long over these.
                    backends = [*(["cucim"] if cucim_works() else []), *backends, "openslide"]
                else:
                    backends = ["openslide", *backends]
        if not backends:
            raise SlideError(f"{path}: its kind of compression can't be decoded. Convert it with {_TO_PYRAMID}.")
        places = zip(canvas.scenes, canvas.lefts[0], strict=True)
        boxes = tuple(SceneBox(scene.number, left, scene.base.imagewidth) for scene, left in places)
        claims = list(tiff_claims(tiff, first.base))
        return _Layout(canvas.sizes, claims, backends, scenes=boxes if len(boxes) > 1 else ())


def _check_scene(path: Path, scene: Scene) -> None:
    base, pages = scene.base, scene.pages
    is_rgb_page = base.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) and base.samplesperpixel >= 3
    if not is_rgb_page and len(scene.planes[0][0]) != 3:
        raise _not_rgb(path, "greyscale, indexed or fluorescence channels")
    if base.dtype not in ("uint8", "uint16"):
        raise _not_rgb(path, f"{base.dtype} samples")
    if not base.is_tiled:
        _check_untiled(path, base.imagewidth, base.imagelength)
    if any(is_cut_short(path, page.dataoffsets, page.databytecounts) for page in pages):
        raise ValueError("the file ends before its pixels do")


def _check_untiled(path: Path, width: int, height: int) -> None:
    if width * height > MAX_UNTILED_PIXELS:
        raise SlideError(
            f"{path}: {width} x {height} pixels is over the limit of {MAX_UNTILED_PIXELS // 10**6} megapixels "
            f"for an image without tiles. Convert it with {_TO_PYRAMID}."
        )


def _not_rgb(path: Path, found: str) -> SlideError:
    return SlideError(f"{path}: is not a brightfield RGB image (it holds {found}). Export the slide as 8-bit RGB.")


def _suits_openslide(path: Path, vendor: str, pages: list[TiffPage], sizes: list[tuple[int, int]]) -> bool:
    codecs = _OPENSLIDE_CODECS + (_APERIO_JPEG2000 if vendor == "aperio" else ())
    if not all(
        page.compression in codecs
        and page.dtype == "uint8"
        and page.samplesperpixel == 3
        and page.planarconfig == PLANARCONFIG.CONTIG
        for page in pages
    ):
        return False
    try:
        with openslide.OpenSlide(path) as slide:
            return list(slide.level_dimensions) == sizes
    except openslide.OpenSlideError:
        return False


def _is_plain_jpeg(path: Path, tiff: TiffFile, vendor: str, pages: list[TiffPage]) -> bool:
    """JPEG as scanners and libtiff write it. On some other files cuCIM crashes or returns wrong pixels."""
    return (
        path.suffix in (".svs", ".tif", ".tiff")
        and (vendor == "aperio" or len(tiff.pages) == len(pages))
        and "Bio-Formats" not in pages[0].software
        and all(page.compression == COMPRESSION.JPEG and all(page.databytecounts) for page in pages)
    )


def _suits_tifffile(page: TiffPage, vendor: str | None) -> bool:
    # tifffile turns YCbCr into RGB only for JPEG.
    ycbcr = page.photometric == PHOTOMETRIC.YCBCR or (
        vendor == "aperio" and page.compression == COMPRESSION.APERIO_JP2000_YCBC
    )
    return page.compression in TIFF.DECOMPRESSORS and (page.compression == COMPRESSION.JPEG or not ycbcr)


@cache
def cucim_works() -> bool:
    """Starting cuCIM starts NVIDIA's cuFile, which never returns if the kernel has no list of modules."""
    return find_spec("cucim") is not None and Path("/proc/modules").exists()
