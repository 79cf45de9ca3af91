"""Choosing the reader for a label file."""

from collections.abc import Callable
from pathlib import Path

from macn.annotations.aperio import read_aperio
from macn.annotations.asap import read_asap
from macn.annotations.documents import load_xml
from macn.annotations.geojson import read_geojson
from macn.annotations.model import Annotations, Frame
from macn.annotations.ndpa import read_ndpa
from macn.annotations.nifti import read_nifti
from macn.annotations.png import read_png
from macn.annotations.tiff import read_tiff
from macn.errors import AnnotationError


def _read_xml(path: Path, frame: Frame | None) -> Annotations:
    root = load_xml(path)
    match root.tag:
        case "ASAP_Annotations":
            return read_asap(root)
        case "Annotations":
            return read_aperio(root)
        case "annotations":
            return read_ndpa(root, frame)
    raise AnnotationError(
        f"it is XML with the root <{root.tag:.80}>, not ASAP, Aperio ImageScope or NDPA. Export GeoJSON from QuPath."
    )


_READERS: dict[str, Callable[[Path, Frame | None], Annotations]] = {
    ".geojson": read_geojson,
    ".json": read_geojson,
    ".geojson.gz": read_geojson,
    ".geojson.zip": read_geojson,
    ".zip": read_geojson,
    ".xml": _read_xml,
    ".ndpa": _read_xml,
    ".nii": read_nifti,
    ".nii.gz": read_nifti,
    ".png": read_png,
    ".tif": read_tiff,
    ".tiff": read_tiff,
}
ANNOTATION_SUFFIXES = tuple(_READERS)
"""In lower case. Some have two parts, so match them with `name.lower().endswith(ANNOTATION_SUFFIXES)`."""


def read_annotations(path: Path | str, frame: Frame | None = None) -> Annotations:
    """Read a label file of any known format. Without its slide's `frame`, positions stay as the file gives them."""
    path = Path(path)
    if not path.is_file():
        raise AnnotationError(f"{path}: no such label file. Check the path.")
    reader = next((reader for suffix, reader in _READERS.items() if path.name.lower().endswith(suffix)), None)
    if reader is None:
        raise AnnotationError(
            f"{path}: '{path.suffix}' is not a label format that MACN reads ({', '.join(ANNOTATION_SUFFIXES)}). "
            "In QuPath, use File > Export objects as GeoJSON."
        )
    try:
        return reader(path, frame)
    except AnnotationError as error:
        raise AnnotationError(f"{path}: {error}") from error.__cause__
    except OSError as error:
        raise AnnotationError(f"{path}: can't be read ({error}). Check that it is whole and readable.") from error
    except Exception as error:
        # Each codec has errors of its own, and a JSON value can be of any type.
        raise AnnotationError(
            f"{path}: is damaged or has the wrong suffix ({type(error).__name__}: {error!s:.200}). Export it again."
        ) from error
