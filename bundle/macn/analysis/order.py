"""The order in which a reader meets the objects of a section: piece by piece, along each core."""

from collections.abc import Sequence

import numpy as np
import shapely
from shapely import Geometry, LineString

from macn.analysis.core_length import middle_lines
from macn.analysis.pieces import Piece, nearest

_BAND_UM, _SHORTEST_CORE_MM = 1000, 1.0


class ReadingOrder:
    def __init__(self, pieces: Sequence[Piece], mpp: float) -> None:
        self.lines = [line for piece in pieces for line in _lines_through(piece, mpp)]

    def sorted(self, outlines: Sequence[Geometry]) -> list[int]:
        """The indices of the outlines."""
        if not self.lines or not outlines:
            return list(range(len(outlines)))
        middles = shapely.centroid(outlines)
        lines = nearest(self.lines, list(middles))
        along = shapely.line_locate_point(np.array(self.lines)[lines], middles)
        return np.lexsort((along, lines)).tolist()


def _lines_through(piece: Piece, mpp: float) -> list[LineString]:
    """The middle of each core, from its upper or left end. A wide piece is read to and fro, in bands."""
    left, top, right, bottom = piece.outline.bounds
    if piece.length_mm is not None and piece.length_mm < _SHORTEST_CORE_MM:
        return [LineString([((left + right) / 2, top), ((left + right) / 2, bottom)])]
    if piece.length_mm:
        lines = middle_lines(piece.outline, mpp)
        return [line if sum(line.coords[0]) <= sum(line.coords[-1]) else shapely.reverse(line) for line in lines]
    band = _BAND_UM / mpp
    rows = [top + (number + 0.5) * band for number in range(int((bottom - top) / band) + 1)]
    return [LineString([(left, y), (right, y)][:: -1 if number % 2 else 1]) for number, y in enumerate(rows)]
