"""Serial sections: groups of pieces that repeat one another, because they were cut from one core."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import scipy
import shapely
from shapely import Geometry

from macn.analysis.repetition import Sample, is_repeat
from macn.slides import Slide

MAX_SECTIONS = 12
_MAX_PIECES = 200
# The smallest section has at least this share of the largest one's area.
_MIN_AREA_SHARE = 0.55
_DIRECTIONS = np.radians(np.arange(0, 180, 30))

Groups = tuple[tuple[int, ...], ...]


def find_sections(slide: Slide, pieces: Sequence[Geometry]) -> list[list[int]]:
    """The indices of the pieces in each section, in the order of their first pieces. Most slides have one section."""
    everything = tuple(range(len(pieces)))
    if not 2 <= len(pieces) <= _MAX_PIECES:
        return [list(everything)]
    return sorted(map(list, _Search(slide, pieces).sections(everything)))


class _Search:
    def __init__(self, slide: Slide, pieces: Sequence[Geometry]) -> None:
        self.samples = [Sample.of(slide, piece) for piece in pieces]
        self.areas = shapely.area(pieces)
        self.middles = shapely.get_coordinates(shapely.centroid(pieces))
        hulls = shapely.convex_hull(pieces)
        self.gaps = shapely.distance(hulls[:, None], hulls[None, :])

    def sections(self, members: tuple[int, ...]) -> Groups:
        """The finest division whose groups all repeat the largest. A group may be a row of sections in a grid."""
        for count in range(min(len(members), MAX_SECTIONS), 1, -1):
            for groups in dict.fromkeys(self._divisions(members, count)):
                if self._all_alike(groups):
                    return tuple(section for group in groups for section in self.sections(group))
        return (members,)

    def _divisions(self, members: tuple[int, ...], count: int) -> Iterator[Groups]:
        """Sections lie apart from each other, or at least in a row."""
        indices = np.array(members)
        gaps = self.gaps[np.ix_(indices, indices)][np.triu_indices(len(indices), 1)]
        tree = scipy.cluster.hierarchy.linkage(gaps, "single")
        yield _grouped(indices, scipy.cluster.hierarchy.cut_tree(tree, count).ravel())
        for angle in _DIRECTIONS:
            places = self.middles[indices] @ (np.cos(angle), np.sin(angle))
            order = np.argsort(places)
            if (numbers := _even_stretches(places[order], self.areas[indices[order]], count)) is not None:
                yield _grouped(indices[order], numbers)

    def _all_alike(self, groups: Groups) -> bool:
        areas = [self.areas[list(group)].sum() for group in groups]
        if min(areas) < _MIN_AREA_SHARE * max(areas):
            return False
        samples = [Sample.joined([self.samples[index] for index in group]) for group in groups]
        # Levels change as the block is cut, so a section may resemble only its neighbour.
        alike, others = [samples[0]], samples[1:]
        for known in alike:
            repeats = [is_repeat(known, other) for other in others]
            alike += [other for other, repeat in zip(others, repeats, strict=True) if repeat]
            others = [other for other, repeat in zip(others, repeats, strict=True) if not repeat]
        return not others


def _even_stretches(places: np.ndarray, areas: np.ndarray, count: int) -> np.ndarray | None:
    """For sorted places, the number of the stretch that each is in. Cuts are at wide gaps, near equal areas."""
    sections_before = count * np.cumsum(areas)[:-1] / areas.sum()
    gaps, cuts = np.diff(places), [0]
    for number in range(1, count):
        near = np.flatnonzero(np.abs(sections_before - number) < 0.25)
        if not len(near):
            return None
        cuts.append(1 + int(near[gaps[near].argmax()]))
    return np.repeat(np.arange(count), [end - start for start, end in pairwise([*cuts, len(places)])])


def _grouped(indices: np.ndarray, numbers: np.ndarray) -> Groups:
    return tuple(sorted(tuple(sorted(indices[numbers == number].tolist())) for number in np.unique(numbers)))
