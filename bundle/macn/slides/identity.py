"""Which files are slides, and whether two files hold the same one."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import openslide

from macn.errors import SlideError

SLIDE_SUFFIXES = (
    *(".svs", ".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide", ".czi", ".dcm"),
    *(".tif", ".tiff", ".btf", ".tf8", ".qptiff"),
    *(".png", ".jpg", ".jpeg", ".bmp"),
)

_BY_BIO_FORMATS = "Open it in QuPath and export OME-TIFF, or convert it with bioformats2raw and raw2ometiff."
_BY_THE_MAKER = "Export it as SVS or tiled TIFF with the scanner's software."
UNREADABLE_FORMATS = {
    ".vsi": f"holds only a preview of an Olympus slide, which is in the folder beside it. {_BY_BIO_FORMATS}",
    **dict.fromkeys(
        (".nd2", ".lif", ".oir", ".zvi", ".jp2"), f"is of a format that MACN can't read. {_BY_BIO_FORMATS}"
    ),
    ".zarr": "is OME-Zarr, which MACN can't read. Convert it with raw2ometiff.",
    **dict.fromkeys(
        (".isyntax", ".i2syntax", ".kfb", ".sdpc", ".tmap", ".mds", ".mdsx", ".tron"),
        f"is of a scanner's own format, which MACN can't read. {_BY_THE_MAKER}",
    ),
}
"""Slides all the same, which must not drop out of a cohort unseen. Each has its cause and remedy."""

_BLOCKS = 16
_BLOCK_BYTES = 1 << 16


def slide_key(path: Path) -> str:
    """Equal for paths that open the same slide: links to one file, and the files of one DICOM series."""
    if path.suffix.lower() == ".dcm":
        with suppress(openslide.OpenSlideError, KeyError), openslide.OpenSlide(path) as slide:
            return f"{path.resolve().parent} {slide.properties['dicom.SeriesInstanceUID']}"
    return os.path.realpath(path)


def check_readable(path: Path) -> None:
    """Refuse a dead link, and a format that is known to be unreadable."""
    if path.is_symlink() and not path.exists():
        raise SlideError(f"{path}: is a link to a file that is not there. Mount its drive, or mend the link.")
    if problem := UNREADABLE_FORMATS.get(path.suffix.lower()):
        raise SlideError(f"{path}: {problem}")


def fingerprint(path: str | Path) -> str:
    """A hash of the file's size and of 1 MB sampled evenly from it. Copying or renaming leaves it the same."""
    path = Path(path)
    check_readable(path)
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
