"""What must hold between a manifest's rows, and between a slide and its labels, for scores to mean anything."""

import logging
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import shapely

from macn.annotations import REGION, Annotations
from macn.errors import SlideError
from macn.manifests.rows import Problem, Row, real_path
from macn.slides import Slide, find_tissue, fingerprint

logger = logging.getLogger(__name__)

_RENAME = "Rename classes with `label_map`"


def duplicates(rows: Sequence[Row]) -> Iterator[Problem]:
    for first, *others in _groups(rows, _listing):
        for row in others:
            yield row.number, f"it is a duplicate of row {first.number} ({row.slide.name}). Delete one of them."


def leaks(rows: Sequence[Row]) -> Iterator[Problem]:
    """Slides and patients that are on two sides of the split."""
    reported = set()
    for first, row in _across_splits(_groups(rows, _content(rows))):
        reported.add(row.number)
        yield (
            row.number,
            f"{row.slide.name} is in {row.split}, but row {first.number} has the same slide in {first.split} "
            f"({first.slide.name}). Keep each slide in one split.",
        )
    for first, row in _across_splits(_groups(rows, lambda row: row.patient.casefold())):
        if row.number not in reported:
            yield (
                row.number,
                f"patient {row.patient} is in {row.split}, but in {first.split} in row {first.number}. "
                "Keep each patient in one split.",
            )


def contradictions(labelled: Mapping[Row, Annotations]) -> Iterator[Problem]:
    """Label files that share a slide. One without regions would call the other's ducts background."""
    for first, *others in _groups(labelled, lambda row: (real_path(row.slide), row.split)):
        for row in others:
            if _listing(row) != _listing(first) and not (labelled[row].of(REGION) and labelled[first].of(REGION)):
                yield (
                    row.number,
                    f"{row.slide.name} has other labels in row {first.number}. "
                    f"Merge the two files, or outline in each what it covers with {REGION}.",
                )


def outside(path: Path | str, annotations: Annotations, slide: Slide) -> str | None:
    """What to say about shapes that miss the slide. A stroke that only runs over its edge is fine."""
    if _is_off_by_the_origin(annotations, slide):
        return (
            f"{path}: its shapes miss the tissue of {slide.path.name} by {slide.origin[0]}, {slide.origin[1]} px, "
            "where the scanned area starts. In QuPath, open the slide cropped to that area, and export them again."
        )
    canvas = shapely.box(0, 0, slide.width, slide.height)
    stray = [shape for shape in annotations.shapes if not shapely.relate_pattern(canvas, shape.geometry, "T********")]
    if not stray:
        return None
    x, y = stray[0].geometry.bounds[:2]
    return (
        f"{path}: {len(stray)} of {len(annotations.shapes)} shapes lie outside {slide.path.name} "
        f"({slide.width}x{slide.height} px), the first at ({x:.0f}, {y:.0f}). Check that they were drawn on this "
        "slide, at full resolution."
    )


def _is_off_by_the_origin(annotations: Annotations, slide: Slide) -> bool:
    """QuPath usually counts from the corner of the scanned area, but it can be told to count from that of the glass."""
    if slide.origin == (0, 0) or not annotations.shapes:
        return False
    middles = shapely.get_coordinates(shapely.point_on_surface([shape.geometry for shape in annotations.shapes]))
    tissue = find_tissue(slide)
    share_on_tissue = shapely.contains_xy(tissue, middles).mean()
    share_if_moved = shapely.contains_xy(tissue, middles - slide.origin).mean()
    return bool(share_if_moved > share_on_tissue + 0.5)


def missing_classes(labelled: Mapping[Row, Annotations], classes: Sequence[str]) -> Iterator[Problem]:
    """Files in which a lack of `classes` is more likely a misnaming than a finding, and classes that no file has."""
    if not labelled or not classes:
        return
    wanted = " or ".join(f"'{name}'" for name in classes)
    positive = {row for row, annotations in labelled.items() if any(map(annotations.of, classes))}
    familiar = {name for row in positive for name in labelled[row].summary()} | {REGION}
    refused = 0
    for row, annotations in labelled.items():
        if row in positive or not (annotations.shapes or annotations.skipped):
            continue
        found = f"{row.annotations}: has no {wanted}; found {_found([annotations])}"
        if not annotations.of(REGION):
            refused += 1
            remedy = _RENAME if annotations.shapes else "Draw areas, not points or lines"
            yield row.number, f"{found}. {remedy}; if there really is none, outline what was checked with {REGION}."
        elif positive and set(annotations.summary()) - familiar:
            logger.warning(
                "Row %d: %s. Its regions count as background. %s if that is wrong.", row.number, found, _RENAME
            )
    for name in classes:
        if refused < len(labelled) and not any(annotations.of(name) for annotations in labelled.values()):
            found = _found(labelled.values())
            yield 0, f"no label file has the class '{name}'; found {found}. {_RENAME}, or set `classes`."


def _found(files: Iterable[Annotations]) -> str:
    files = list(files)
    classes = Annotations([shape for file in files for shape in file.shapes]).summary()
    names = [f"'{name}' ({total['count']})" for name, total in classes.items()]
    names += sorted({f"{kind} (skipped)" for file in files for kind in file.skipped})
    return ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "") or "no shapes"


def _listing(row: Row) -> Hashable:
    return real_path(row.slide), row.annotations and real_path(row.annotations), row.split


def _content(rows: Sequence[Row]) -> Callable[[Row], Hashable]:
    """A key that copies of a slide share. A file is read only if one in another split has its size."""
    keys: dict[Row, Hashable] = {row: real_path(row.slide) for row in rows}
    with suppress(OSError, SlideError):  # an unreadable slide is reported when it is opened
        for group in _groups((row for row in rows if row.slide.is_file()), lambda row: row.slide.stat().st_size):
            if len({row.split for row in group}) > 1:
                keys.update({row: fingerprint(row.slide) for row in group})
    return keys.__getitem__


def _groups(rows: Iterable[Row], key: Callable[[Row], Hashable]) -> Iterable[list[Row]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return groups.values()


def _across_splits(groups: Iterable[list[Row]]) -> Iterator[tuple[Row, Row]]:
    return ((first, row) for first, *others in groups for row in others if row.split != first.split)
