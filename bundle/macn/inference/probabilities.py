"""One network's class probabilities, kept on disk tile by tile so that memory is flat and a run can be resumed."""

import logging
import sqlite3
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from macn.classes import MIN_THRESHOLD
from macn.errors import OutputError
from macn.inference.class_map import ClassMap, Place
from macn.inference.tiling import Tile
from macn.model import Model

log = logging.getLogger(__name__)

_COLUMNS = "x, y, height, width, data"
_WORTH_ANOTHER_LOOK = 0.2


class Probabilities:
    """Tiles of probabilities from 0 to 255, for each class and pass of `model`, `step` level-0 pixels to a pixel.

    Without a `path` they last as long as this object.
    """

    def __init__(self, model: Model[Any], step: float, path: Path | None = None) -> None:
        self.model, self.step, self.path = model, step, path
        if path and path.exists() and _is_damaged(path):
            log.warning("%s: is damaged, so its tiles are computed again.", path)
            path.unlink()
        with self._writing():
            self._db = sqlite3.connect(path or "")
            self._db.execute(
                f"CREATE TABLE IF NOT EXISTS tiles (plane, pass, {_COLUMNS}, PRIMARY KEY (plane, pass, y, x))"
            )

    def corners(self, pass_number: int = 0) -> set[tuple[int, int]]:
        """The (x, y) of every stored tile of one pass."""
        return set(self._db.execute("SELECT x, y FROM tiles WHERE plane = 0 AND pass = ?", (pass_number,)))

    def add(self, tiles: Iterable[tuple[int, int, np.ndarray]], pass_number: int = 0) -> None:
        """Store (x, y, planes) tiles: all of them or, after a crash, none."""
        rows = []
        for x, y, planes in tiles:
            for index, plane in enumerate(planes):
                # Lower probabilities are stored as 0, which makes most tiles empty.
                likely = plane >= 255 * MIN_THRESHOLD
                data = zlib.compress(plane * likely, 1) if likely.any() else None
                rows.append((index, pass_number, x, y, *plane.shape, data))
        with self._writing(), self._db:
            self._db.executemany("INSERT OR REPLACE INTO tiles VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def map(self, name: str) -> ClassMap:
        """One class's probabilities, averaged over the passes."""
        return ClassMap(name, self.model.mpp, self.step, self._places, lambda place: self.window(name, *place)[0])

    def first_pass_saw_something(self, tile: Tile) -> bool:
        """Whether the first pass gave any class that this network outlines a chance, anywhere in a tile's core."""
        windows = (self.window(name, tile.x, tile.y, tile.width, tile.height, passes=1) for name in self.model.rules)
        return any(probabilities.max() > 255 * _WORTH_ANOTHER_LOOK for probabilities, _ in windows)

    def window(
        self, name: str, left: int, top: int, width: int, height: int, passes: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean over the passes in any rectangle of the model's pixels, and where in it any pass has run."""
        query = (
            f"SELECT {_COLUMNS} FROM tiles WHERE plane = ? AND pass = ? "
            "AND y BETWEEN ? AND ? AND y + height > ? AND x < ? AND x + width > ?"
        )
        overlapping = top - self.model.largest_tile_px, top + height - 1, top, left + width, left
        total, count = np.zeros((height, width), np.uint16), np.zeros((height, width), np.uint8)
        for number in range(passes or self.model.passes):
            for x, y, own_height, own_width, data in self._db.execute(
                query, (self.model.classes.index(name), number, *overlapping)
            ):
                target = np.s_[max(y - top, 0) : y - top + own_height, max(x - left, 0) : x - left + own_width]
                count[target] += 1
                if data:
                    tile = np.frombuffer(zlib.decompress(data), np.uint8).reshape(own_height, own_width)
                    total[target] += tile[max(top - y, 0) : top - y + height, max(left - x, 0) : left - x + width]
        # Dividing takes longer than all the rest, and most windows are empty or have had one pass.
        mean = total // np.maximum(count, 1) if count.max() > 1 and total.any() else total
        return mean.astype(np.uint8), count > 0

    def close(self) -> None:
        self._db.close()

    def _places(self) -> Iterator[Place]:
        """On the grid of the first pass."""
        return self._db.execute("SELECT x, y, width, height FROM tiles WHERE plane = 0 AND pass = 0 ORDER BY y, x")

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            where = self.path or "The temporary folder"
            raise OutputError(f"{where}: can't be written ({error}). Free some space and run again.") from error


def _is_damaged(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as journal:
            if journal.execute("PRAGMA integrity_check").fetchone() != ("ok",):
                return True
            for (data,) in journal.execute("SELECT data FROM tiles WHERE data IS NOT NULL"):
                zlib.decompress(data)
    except sqlite3.OperationalError:  # A full disk, or no table yet.
        return False
    except sqlite3.DatabaseError, zlib.error, TypeError:
        return True
    return False
