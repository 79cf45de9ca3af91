"""The pieces of a specimen, and the sections that they make up."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from string import ascii_uppercase

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.analysis.core_length import MIN_PIECE_UM2, core_lengths_mm
from macn.analysis.sections import find_sections
from macn.geometry import polygons_of
from macn.slides import Slide

Point = tuple[float, float]


@dataclass(frozen=True)
class Piece:
    """One piece of tissue, with the crumbs that lie nearest to it.

    Attributes:
        name: A, B, ...
        section: the number of its serial section, from 1.
        length_mm: of its cores, of which there are several if they touch. None if it is too wide for a needle.
        collagen_share, inked_mm2: collagen is measured where there is no ink, and only on a trichrome.
    """

    name: str
    outline: Geometry
    section: int
    area_mm2: float
    length_mm: float | None
    cores: int
    collagen_share: float | None = None
    inked_mm2: float = 0.0

    @property
    def point(self) -> Point:
        x, y = max(polygons_of(self.outline), key=lambda part: part.area).point_on_surface().coords[0]
        return x, y


@dataclass(frozen=True)
class SectionChoice:
    """What a user said about the sections. A piece is given by a level-0 point on it, as letters may change.

    Attributes:
        groups: the pieces of each section, in place of those that were recognised.
        headline: a piece of the section that is counted.
    """

    groups: Sequence[Sequence[Point]] = ()
    headline: Point | None = None


def find_pieces(slide: Slide, tissue: Geometry) -> list[Piece]:
    """Section by section, from the left or the top."""
    parts = polygons_of(tissue)
    is_large = [part.area * slide.mpp**2 >= MIN_PIECE_UM2 for part in parts]
    large = [part for part, keep in zip(parts, is_large, strict=True) if keep]
    if not large:
        return [Piece("A", tissue, 1, tissue.area * slide.mpp**2 / 1e6, 0.0, 0)] if parts else []
    large.sort(key=lambda part: part.centroid.x + part.centroid.y)
    members = [[part] for part in large]
    crumbs = [part for part, keep in zip(parts, is_large, strict=True) if not keep]
    for crumb, index in zip(crumbs, nearest(large, crumbs), strict=True):
        members[index].append(crumb)

    pieces: list[Piece] = []
    for number, section in enumerate(find_sections(slide, large), 1):
        for index in section:
            outline, lengths = shapely.MultiPolygon(members[index]), core_lengths_mm(large[index], slide.mpp)
            area_mm2 = outline.area * slide.mpp**2 / 1e6
            length_mm = None if lengths is None else sum(lengths)
            pieces.append(Piece(_letters(len(pieces)), outline, number, area_mm2, length_mm, len(lengths or ())))
    return pieces


def regrouped(pieces: Sequence[Piece], groups: Sequence[Sequence[Point]]) -> list[Piece]:
    """Each piece in the section of the nearest point."""
    if not groups:
        return list(pieces)
    points = shapely.points([point for group in groups for point in group])
    group_of_point = [index for index, group in enumerate(groups) for _ in group]
    chosen = [group_of_point[index] for index in nearest(points, [piece.outline for piece in pieces])]
    numbers = {group: number for number, group in enumerate(sorted(set(chosen)), 1)}
    return [replace(piece, section=numbers[group]) for piece, group in zip(pieces, chosen, strict=True)]


def sections_at(pieces: Sequence[Piece], places: Sequence[Geometry]) -> list[int]:
    """The section of the piece that is nearest to the middle of each place."""
    if all(piece.section == 1 for piece in pieces):
        return [1] * len(places)
    indices = nearest([piece.outline for piece in pieces], list(shapely.centroid(places)))
    return [pieces[index].section for index in indices]


def nearest(targets: Sequence[Geometry] | np.ndarray, shapes: Sequence[Geometry]) -> list[int]:
    """For each shape, the index of the nearest target."""
    return STRtree(targets).nearest(shapes).tolist() if shapes else []


def _letters(index: int) -> str:
    """A to Z, then AA, AB and so on."""
    before, last = divmod(index, len(ascii_uppercase))
    return (_letters(before - 1) if before else "") + ascii_uppercase[last]
