"""A slide's class probabilities, kept on disk tile by tile so that memory is flat and a run can be resumed."""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from macn.errors import OutputError

# Lower probabilities are stored as 0, which makes most tiles empty.
FLOOR = 0.05


class Probabilities:
    """Tiles of probabilities from 0 to 255, one plane a class, `step` level-0 pixels to a pixel.

    Without a `path` they last as long as this object.
    """

    def __init__(self, step: float, path: Path | None = None) -> None:
        self.step, self.path = step, path
        with self._writing():
            self._db = sqlite3.connect(path or "")
            self._db.execute(
                "CREATE TABLE IF NOT EXISTS tiles (plane, y, x, height, width, data, PRIMARY KEY (plane, y, x))"
            )

    def corners(self) -> set[tuple[int, int]]:
        """The (x, y) of every stored tile."""
        return set(self._db.execute("SELECT x, y FROM tiles WHERE plane = 0"))

    def add(self, tiles: Iterable[tuple[int, int, np.ndarray]]) -> None:
        """Store (x, y, planes) tiles: all of them or, after a crash, none."""
        rows = []
        for x, y, planes in tiles:
            for index, plane in enumerate(planes):
                likely = plane >= 255 * FLOOR
                rows.append((index, y, x, *plane.shape, zlib.compress(plane * likely, 1) if likely.any() else None))
        with self._writing(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?)", rows)

    def tiles(self, plane: int) -> Iterator[tuple[int, int, np.ndarray]]:
        """The (x, y, probabilities) of one class's tiles that aren't empty, row by row."""
        query = "SELECT x, y, height, width, data FROM tiles WHERE plane = ? AND data IS NOT NULL ORDER BY y, x"
        for x, y, height, width, data in self._db.execute(query, (plane,)):
            yield x, y, np.frombuffer(zlib.decompress(data), np.uint8).reshape(height, width)

    def close(self) -> None:
        self._db.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            where = self.path or "The temporary folder"
            raise OutputError(f"{where}: can't be written ({error}). Free some space and run again.") from error
