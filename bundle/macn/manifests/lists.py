"""Manifests that are no table: MONAI's data lists, and folders."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from macn.annotations import ANNOTATION_SUFFIXES
from macn.errors import ManifestError
from macn.manifests.rows import Cells, Parsed, Problem, normal_split, parse_rows
from macn.slides import SLIDE_SUFFIXES, UNREADABLE_FORMATS, slide_key
from macn.tables import HEADINGS, read_text

# Of the images that share a stem, the slide is the one that is least likely to be a mask.
_MASK_RANK = {".tif": 1, ".tiff": 1, ".png": 2}
_SNAPSHOTS = (".png", ".jpg", ".jpeg", ".bmp")
_SLIDE_SUFFIXES = (*SLIDE_SUFFIXES, *UNREADABLE_FORMATS)


def parse_json(path: Path) -> Parsed:
    text = read_text(path)
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ManifestError(f"{path}: is not valid JSON ({error}). Mend it, or use a CSV.") from error
    return parse_list(content, str(path), path.parent)


def parse_list(content: Any, name: str, folder: Path) -> Parsed:
    table: dict[int, Cells] = {}
    for number, (split, item) in enumerate(_items(content, name), 1):
        entry = item if isinstance(item, Mapping) else {"image": item}
        table[number] = {"split": split}
        for column, keys in HEADINGS.items():
            if values := [entry[key] for key in keys if entry.get(key) not in (None, "")]:
                table[number] = {**table[number], column: str(values[0]).strip()}
    return parse_rows(name, folder, table)


def parse_folder(folder: Path, with_labels: bool = True) -> Parsed:
    groups: dict[str, list[Path]] = defaultdict(list)
    try:
        for path in sorted(folder.iterdir()):
            # A dead link is listed, so that its slide is missed aloud.
            if (not path.is_dir() or path.suffix.lower() in UNREADABLE_FORMATS) and not path.name.startswith("."):
                groups[_stem(path.name)].append(path)
    except OSError as error:
        raise ManifestError(f"{folder}: can't be read ({error.strerror}). Check its permissions.") from error
    table: dict[int, Cells] = {}
    problems: list[Problem] = []
    found = [_slides_and_labels(files) for files in groups.values()]
    if not with_labels:
        found = [(slides, []) for slides, _ in found]
    seen = {slide_key(folder / slide) for slides, labels in found if labels for slide in slides}
    for slides, labels in found:
        for slide in slides:
            if not labels:
                if (key := slide_key(folder / slide)) in seen:
                    continue
                seen.add(key)
            number = len(table) + 1
            table[number] = {"slide": f"./{slide}", "annotations": f"./{labels[0]}" if labels else ""}
            if labels and len(slides + labels) > 2:
                names = ", ".join(slides + labels)
                problems.append((number, f"it is unclear which of {names} belong together. Pair them in a CSV."))
    if not table:
        raise ManifestError(f"{folder}: holds no slides ({', '.join(SLIDE_SUFFIXES)}). Subfolders are not searched.")
    return parse_rows(str(folder), folder, table, problems)


def _items(content: Any, name: str) -> Iterator[tuple[str, Any]]:
    """Each entry of a plain list, or of the Decathlon's `training`, `validation` and `test` lists, with its split."""
    if _is_list(content):
        yield from (("", item) for item in content)
        return
    found = False
    for key, items in content.items() if isinstance(content, Mapping) else ():
        try:
            split = normal_split(str(key))
        except ManifestError:
            continue  # the Decathlon's description of the data set
        if _is_list(items):
            found = True
            yield from ((split, item) for item in items)
    if not found:
        shown = f"the keys {list(content)[:8]}" if isinstance(content, Mapping) else repr(content)
        raise ManifestError(
            f"{name}: is no manifest; found {shown:.200}. "
            "Give a list of {image, label}, or such lists under training, validation and test."
        )


def _is_list(value: Any) -> bool:
    return isinstance(value, Sequence) and not isinstance(value, str)


def _stem(name: str) -> str:
    """The name without all its known suffixes, so that `a.ndpi.ndpa` goes with `a.ndpi`."""
    for suffix in (*ANNOTATION_SUFFIXES, *_SLIDE_SUFFIXES, ".ome"):
        if name.lower().endswith(suffix):
            return _stem(name[: -len(suffix)])
    return name


def _slides_and_labels(files: Sequence[Path]) -> tuple[list[str], list[str]]:
    images = {
        file.name: _MASK_RANK.get(file.suffix.lower(), 0)
        for file in files
        if file.name.lower().endswith(tuple(SLIDE_SUFFIXES))
    }
    slides = [name for name, rank in images.items() if rank == min(images.values())]
    # Beside a slide that can be read, a file in an unreadable format is what that slide was converted from.
    if all(name.lower().endswith(_SNAPSHOTS) for name in slides):
        slides = [file.name for file in files if file.suffix.lower() in UNREADABLE_FORMATS] or slides
    labels = [
        file.name for file in files if file.name not in slides and file.name.lower().endswith(ANNOTATION_SUFFIXES)
    ]
    # Beside a file of outlines, a second image is a thumbnail or was made from them, and an archive is a copy.
    return slides, [name for name in labels if name not in images and not name.lower().endswith(".zip")] or labels
