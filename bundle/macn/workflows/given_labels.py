"""A label file that stands in for a model, or for its tracts."""

from collections.abc import Mapping
from pathlib import Path

from macn.annotations import DUCT, IGNORE, OUTSIDE, REGION, REJECTED, Annotations, known_class, label_key
from macn.errors import AnnotationError
from macn.manifests import outside, read_slide_annotations
from macn.slides import Slide

_MAX_NAMED = 10


def read_given(labels: Path, slide: Slide, label_map: Mapping[str, str], wanted: list[str]) -> Annotations:
    """The file's objects, of which one at least must be of a class in `wanted`."""
    given = read_slide_annotations(labels, slide).renamed(label_map).as_objects()
    if not any(map(given.of, wanted)):
        found = [*given.summary(), *(f"{kind} (skipped)" for kind in given.skipped)]
        raise AnnotationError(
            f"{labels}: has no '{' or '.join(wanted)}'; found {', '.join(found) or 'no shapes'}. "
            "Draw areas, and rename classes with `label_map`."
        )
    if problem := outside(labels, given, slide):
        raise AnnotationError(problem)
    return given


def missing_ducts_notice(given: Annotations) -> str | None:
    """Why a tract with no duct outline may have a duct all the same."""
    consequence = "Tracts without a duct outline are indeterminate until they are reviewed."
    if any(known_class(label) == DUCT for label in given.skipped_classes):
        return f"Some ducts are marked as points, lines or cells, which are not counted. {consequence}"
    return None if given.of(DUCT) else f"The label file has no '{DUCT}' outlines. {consequence}"


def unknown_classes_notice(given: Annotations) -> str | None:
    markup = {label_key(name) for name in (REGION, IGNORE, REJECTED, OUTSIDE)}
    unknown = [
        f"'{name}' ({total['count']})"
        for name, total in given.summary().items()
        if not known_class(name) and label_key(name.partition(":")[0]) not in markup
    ]
    if not unknown:
        return None
    named = ", ".join(unknown[:_MAX_NAMED]) + (" and more" if unknown[_MAX_NAMED:] else "")
    return f"These classes of the label file are not known, and are not counted: {named}. Rename them with `label_map`."
