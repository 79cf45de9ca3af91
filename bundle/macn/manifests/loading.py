"""Reading a manifest, and opening the slides and labels that it lists."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import openslide

from macn.annotations import Annotations, Frame, ndpa_transform, read_annotations
from macn.errors import AnnotationError, ManifestError, SlideError
from macn.manifests import checks
from macn.manifests.lists import parse_folder, parse_json, parse_list
from macn.manifests.rows import Parsed, Problem, Row, normal_split, parse_rows
from macn.slides import Header, Slide, fingerprint, open_slide
from macn.tables import HEADINGS, read_table

Source = str | PathLike[str] | Sequence[Any] | Mapping[str, Any]
"""A CSV, a folder, or MONAI's list of `{image, label}` either in a JSON file or as it is."""


@dataclass(frozen=True)
class LabelledSlide:
    row: Row
    slide: Slide
    annotations: Annotations


def read_manifest(source: Source, with_labels: bool = True) -> list[Row]:
    """The rows of a manifest. The files that they name are not opened.

    Args:
        with_labels: if false, the label files in a folder are not paired with its slides.
    """
    parsed = _parse(source, with_labels)
    parsed.raise_problems()
    return parsed.rows


def load_manifest(
    source: Source,
    classes: Sequence[str],
    label_map: Mapping[str, str] | None = None,
    splits: Collection[str] | None = None,
) -> list[LabelledSlide]:
    """Open the slides and labels of `splits` (default: all), with classes renamed by `label_map`.

    One error lists all that is wrong. Empty `classes` turns off the checks on class names.
    """
    wanted = None if splits is None else {normal_split(name) for name in splits}
    parsed = _parse(source)
    placed = [row for row in parsed.rows if row.number not in parsed.unknown_split]
    parsed.problems += [*checks.duplicates(placed), *checks.leaks(placed)]
    loaded, labelled = [], {}
    for row in parsed.rows:
        if wanted is not None and row.split not in wanted and row.number not in parsed.unknown_split:
            continue
        slide, annotations = _open(row, parsed.problems)
        if annotations is not None:
            labelled[row] = annotations.renamed(label_map or {}).as_objects()
            if slide is not None:
                loaded.append(LabelledSlide(row, slide, labelled[row]))
                if row.annotations and (problem := checks.outside(row.annotations, annotations, slide)):
                    parsed.problems.append((row.number, problem))
    parsed.problems += [*checks.contradictions(labelled), *checks.missing_classes(labelled, classes)]
    parsed.raise_problems()
    return loaded


def read_slide_annotations(path: Path | str, slide: Slide | Header) -> Annotations:
    """Read a label file in the level-0 pixels of the slide on which it was drawn."""
    from_nanometres = None
    if Path(path).suffix.lower() in (".ndpa", ".xml") and slide.path.suffix.lower() in (".ndpi", ".vms", ".vmu"):
        with suppress(openslide.OpenSlideError), openslide.OpenSlide(slide.path) as handle:
            from_nanometres = ndpa_transform(handle.properties, slide.width, slide.height)
    labels = read_annotations(path, Frame(slide.width, slide.height, slide.mpp, slide.origin, from_nanometres))
    if labels.slide_fingerprint and labels.slide_fingerprint != fingerprint(slide.path):
        raise AnnotationError(
            f"{path}: is a review of another scan than {slide.path.name}. Name that scan, or leave this file out."
        )
    return labels


def _parse(source: Source, with_labels: bool = True) -> Parsed:
    if not isinstance(source, str | PathLike):
        return parse_list(source, "data list", Path.cwd())
    path = Path(source)
    if path.is_dir():
        return parse_folder(path, with_labels)
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise ManifestError(f"{path}: is a workbook. Save its sheet as 'CSV UTF-8'.")
    if path.suffix.lower() == ".json":
        return parse_json(path)
    table = read_table(path)
    # A row with nothing but a remark in it is no slide.
    rows = {number: cells for number, cells in table.rows.items() if any(map(cells.get, HEADINGS))}
    return parse_rows(str(path), path.parent, rows, table.problems)


def _open(row: Row, problems: list[Problem]) -> tuple[Slide | None, Annotations | None]:
    """A row's slide and labels, as far as they can be read. Why they can't is added to `problems`."""
    slide = annotations = None
    try:
        slide = open_slide(row.slide, row.mpp)
    except SlideError as error:
        problems.append((row.number, str(error)))
    if row.annotations is None:
        remedy = "Name its label file under 'annotations', or in a folder give that file the slide's stem."
        problems.append((row.number, f"{row.slide.name} has no annotations. {remedy}"))
        return slide, None
    try:
        if slide is not None:
            annotations = read_slide_annotations(row.annotations, slide)
        elif row.annotations.suffix.lower() != ".ndpa":  # which can't be read without its slide
            annotations = read_annotations(row.annotations)
    except AnnotationError as error:
        problems.append((row.number, str(error)))
    return slide, annotations
