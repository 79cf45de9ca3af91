"""Which files are slides, and whether two files hold the same one."""

import hashlib
from contextlib import suppress
from pathlib import Path

import openslide

from macn.errors import SlideError

SLIDE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
    *(".tif", ".tiff", ".btf", ".tf8", ".qptiff"),
    *(".png", ".jpg", ".jpeg", ".bmp"),
)

_BLOCKS = 16
_BLOCK_BYTES = 1 << 16


def slide_key(path: Path) -> str:
    """Equal for paths that open the same slide: links to one file, and the files of one DICOM series."""
    if path.suffix.lower() == ".dcm":
        with suppress(openslide.OpenSlideError, KeyError), openslide.OpenSlide(path) as slide:
            return f"{path.resolve().parent} {slide.properties['dicom.SeriesInstanceUID']}"
    return str(path.resolve())


def fingerprint(path: str | Path) -> str:
    """A hash of the file's size and of 1 MB sampled evenly from it. Copying or renaming leaves it the same."""
    path = Path(path)
    parts = [path]
    if path.suffix.lower() == ".mrxs":  # The file is only a preview; the folder beside it holds the slide.
        parts += sorted(path.with_suffix("").glob("*.dat"))
    digest = hashlib.sha256()
    try:
        for part in parts:
            size = part.stat().st_size
            digest.update(size.to_bytes(8))
            with part.open("rb") as file:
                for block in range(_BLOCKS):
                    file.seek(max(size - _BLOCK_BYTES, 0) * block // (_BLOCKS - 1))
                    digest.update(file.read(_BLOCK_BYTES))
    except OSError as error:
        raise SlideError(f"{path}: can't be read ({error.strerror}). Check the path and its permissions.") from error
    return digest.hexdigest()[:32]
