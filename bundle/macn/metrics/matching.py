"""Pairing predicted objects with labelled ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from shapely import Geometry, STRtree

from macn.annotations import TRACT
from macn.geometry import merge

# Of each of the two outlines. Where a tract ends is less sure than where a duct does.
_MIN_OVERLAP, _MIN_TRACT_OVERLAP = 1 / 3, 1 / 5


@dataclass(frozen=True)
class Matching:
    """`found` and `missed` are labels. `false` and `excused` are the predictions that match none."""

    found: list[Geometry]
    missed: list[Geometry]
    false: list[Geometry]
    excused: list[Geometry]


def match(name: str, predictions: Sequence[Geometry], labels: Sequence[Geometry], doubtful: STRtree) -> Matching:
    """Pair objects of the class `name` one to one, the largest overlap first.

    A second piece of one duct is therefore a false duct. A prediction that matches nothing is excused if half of it
    lies where `doubtful` has an outline and `labels` has none.
    """
    guesses, truths = np.array(predictions, object), np.array(labels, object)
    guess_of, label_of, overlap = overlaps(guesses, truths)
    larger_area = np.maximum(shapely.area(guesses[guess_of]), shapely.area(truths[label_of]))
    enough = overlap >= (_MIN_TRACT_OVERLAP if name == TRACT else _MIN_OVERLAP) * larger_area
    guess_is_paired, label_is_paired = np.zeros(len(guesses), bool), np.zeros(len(truths), bool)
    for pair in np.argsort(-overlap, kind="stable"):
        guess, label = guess_of[pair], label_of[pair]
        if enough[pair] and not guess_is_paired[guess] and not label_is_paired[label]:
            guess_is_paired[guess] = label_is_paired[label] = True
    labelled = STRtree(truths)
    unpaired = guesses[~guess_is_paired]
    is_excused = np.array([_is_doubtful(guess, doubtful, labelled) for guess in unpaired], bool)
    return Matching(
        found=list(truths[label_is_paired]),
        missed=list(truths[~label_is_paired]),
        false=list(unpaired[~is_excused]),
        excused=list(unpaired[is_excused]),
    )


def overlaps(guesses: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair that meets: the index of its guess, that of its label, and their common area."""
    guess, label = STRtree(labels).query(guesses, predicate="intersects")
    return guess, label, shapely.area(shapely.intersection(guesses[guess], labels[label]))


def union_near(shapes: STRtree, area: Geometry) -> Geometry:
    """Those of `shapes` that meet `area`, as one geometry."""
    return shapely.MultiPolygon(merge(shapes.geometries[np.sort(shapes.query(area, predicate="intersects"))]))


def _is_doubtful(guess: Geometry, doubtful: STRtree, labels: STRtree) -> bool:
    doubt = union_near(doubtful, guess).difference(union_near(labels, guess))
    return guess.intersection(doubt).area >= guess.area / 2
