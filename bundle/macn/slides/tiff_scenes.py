"""Which pages of a TIFF make up the slide: its scenes, their focal planes, and the pyramid of each plane."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml.ElementTree import fromstring
from tifffile import TiffFile, TiffPage, TiffPages, TiffPageSeries

from macn.slides.scale import ome_claim

_ASSOCIATED_PAGE = re.compile(r"^(label|macro)\b|<ImageType>(Label|Overview)", re.IGNORECASE | re.MULTILINE)
_ASSOCIATED_NAME = re.compile(r"(^|[ _-])(label|macro|overview|thumbnail|preview)( image)?$", re.IGNORECASE)
# Bio-Formats can store each resolution as an image of its own, and then numbers them like this.
_NUMBERED_NAME = re.compile(r"#\d+$")
_SCENE_GRID_PX = 2048

Image = tuple[TiffPage, ...]
"""One RGB page, or the red, green and blue page."""


@dataclass(frozen=True)
class Scene:
    """One scanned area. `planes` has a pyramid for each focal plane, finest level first. `number` starts at 1."""

    planes: list[list[Image]]
    number: int = 1

    @property
    def base(self) -> TiffPage:
        return self.planes[0][0][0]

    @property
    def sizes(self) -> list[tuple[int, int]]:
        """Of the levels that every plane has."""
        return [(level[0][0].imagewidth, level[0][0].imagelength) for level in zip(*self.planes, strict=False)]

    @property
    def pages(self) -> list[TiffPage]:
        return [page for plane in self.planes for image in plane for page in image]


@dataclass(frozen=True)
class Canvas:
    """Scenes side by side, with glass between them. `lefts` has, for each level, the x at which each scene starts."""

    scenes: list[Scene]
    lefts: list[list[int]]
    sizes: list[tuple[int, int]]


def canvas_of(tiff: TiffFile) -> Canvas:
    """The largest scene is at (0, 0). Labels, macro images and thumbnails are left out."""
    scenes = (_ome_scenes(tiff) if tiff.is_ome else None) or [_plain_scene(tiff)]
    starts = [0]
    for scene in scenes[:-1]:
        starts.append(starts[-1] + (math.ceil(scene.base.imagewidth / _SCENE_GRID_PX) + 1) * _SCENE_GRID_PX)
    lefts, sizes = [], []
    for level in zip(*(scene.sizes for scene in scenes), strict=False):
        factors = {round(scene.base.imagewidth / width) for scene, (width, _) in zip(scenes, level, strict=True)}
        if len(factors) > 1:
            break
        lefts.append([round(start / min(factors)) for start in starts])
        sizes.append((lefts[-1][-1] + level[-1][0], max(height for _, height in level)))
    return Canvas(scenes, lefts, sizes)


def _plain_scene(tiff: TiffFile) -> Scene:
    """Pages of the largest size are focal planes, and each smaller size has them in the same order."""
    pages = [page.aspage() for page in tiff.pages]
    pages = [page for page in pages if not _ASSOCIATED_PAGE.search(page.description)] or pages
    largest = max(pages, key=lambda page: page.imagewidth * page.imagelength)
    by_shape: dict[tuple[int, ...], list[TiffPage]] = {}
    for page in pages:
        by_shape.setdefault(page.shaped, []).append(page)
    planes: list[list[Image]] = []
    for index, base in enumerate(by_shape[largest.shaped]):
        others = [alike[min(index, len(alike) - 1)] for alike in by_shape.values()]
        planes.append([(page,) for page in _pyramid(base, others)])
    return Scene(planes)


def _ome_scenes(tiff: TiffFile) -> list[Scene]:
    images = fromstring(tiff.ome_metadata or "").findall("{*}Image")
    if len(images) != len(tiff.series) or any(series.is_multifile for series in tiff.series):
        return []
    found = [
        (Scene(_ome_planes(series, image), number), image)
        for number, (series, image) in enumerate(zip(tiff.series, images, strict=True), 1)
        if not _ASSOCIATED_NAME.search(image.get("Name", ""))
    ]
    if not found:
        return []
    largest = max(found, key=lambda pair: pair[0].base.imagewidth * pair[0].base.imagelength)
    return [largest[0], *(pair[0] for pair in found if pair is not largest and _is_another_scene(*pair, *largest))]


def _is_another_scene(scene: Scene, image: Element, largest: Scene, largest_image: Element) -> bool:
    """A scene has the scale of the largest image. The others are its reduced copies, or pictures of the glass."""
    if (scene.base.samplesperpixel, scene.base.dtype) != (largest.base.samplesperpixel, largest.base.dtype):
        return False
    could_be_a_copy = _is_reduction(scene.base, largest.base) and scene.base.imagewidth < 0.6 * largest.base.imagewidth
    own, expected = (ome_claim(each.find("{*}Pixels")) for each in (image, largest_image))
    if own is None or expected is None:
        return own is expected and not could_be_a_copy and scene.base.is_tiled == largest.base.is_tiled
    is_a_copy = could_be_a_copy and _NUMBERED_NAME.search(image.get("Name", ""))
    return math.isclose(own.mpp, expected.mpp, rel_tol=0.02) and not is_a_copy


def _ome_planes(series: TiffPageSeries, image: Element) -> list[list[Image]]:
    pages = [page.aspage() for page in series.pages if page is not None]
    outer_axes = series.axes[: len(series.axes) - len(series.keyframe.axes)]
    indices = np.arange(len(pages)).reshape(series.shape[: len(outer_axes)])
    order = _rgb_order(image) if "C" in outer_axes else None
    groups = (
        np.moveaxis(indices, outer_axes.index("C"), -1).reshape(-1, 3)[:, order] if order else indices.reshape(-1, 1)
    )
    return [list(zip(*(_pyramid(pages[index], []) for index in group), strict=False)) for group in groups]


def _rgb_order(image: Element) -> list[int] | None:
    """Which of three separate channels are red, green and blue. None if they are those of fluorescence."""
    channels = image.findall("{*}Pixels/{*}Channel")
    if len(channels) != 3 or any(key in ("Fluor", "ExcitationWavelength") for c in channels for key in c.attrib):
        return None
    names = [channel.get("Name", "").strip().casefold() for channel in channels]
    for colours in (["red", "green", "blue"], ["r", "g", "b"]):
        if sorted(names) == sorted(colours):
            return [names.index(colour) for colour in colours]
    is_unnamed = all(re.fullmatch(r"(channel)?[ :\d]*", name) for name in names)
    return [0, 1, 2] if is_unnamed else None


def _pyramid(base: TiffPage, others: Sequence[TiffPage]) -> list[TiffPage]:
    """A page and its reduced copies, which are its sub-pages if it has any, and else among `others`."""
    candidates = [page.aspage() for page in TiffPages(base)] if base.subifds else others
    levels = [base]
    for page in sorted(candidates, key=lambda page: -page.imagewidth):
        if base.is_tiled and page.is_tiled and page.imagewidth < levels[-1].imagewidth and _is_reduction(page, base):
            levels.append(page)
    return levels


def _is_reduction(page: TiffPage, base: TiffPage) -> bool:
    alike = (page.samplesperpixel, page.dtype) == (base.samplesperpixel, base.dtype)
    skew = abs(page.imagewidth * base.imagelength - page.imagelength * base.imagewidth)
    return alike and skew <= 2 * max(base.imagewidth, base.imagelength)  # Two pixels of rounding.
