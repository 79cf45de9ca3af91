"""Label files: one model of named outlines, and a module for each format. Coordinates are level-0 pixels, (x, y)."""

from macn.annotations.asap import asap_xml, write_asap
from macn.annotations.geojson import write_geojson
from macn.annotations.model import (
    ARTERY,
    DUCT,
    DUCTULE,
    IGNORE,
    KNOWN_CLASSES,
    OUTSIDE,
    REGION,
    REJECTED,
    TRACT,
    UNCLASSIFIED,
    VEIN,
    Annotations,
    Frame,
    Shape,
    known_class,
    label_key,
)
from macn.annotations.ndpa import ndpa_transform
from macn.annotations.nifti import write_nifti
from macn.annotations.read import ANNOTATION_SUFFIXES, read_annotations

__all__ = [
    "ANNOTATION_SUFFIXES",
    "ARTERY",
    "DUCT",
    "DUCTULE",
    "IGNORE",
    "KNOWN_CLASSES",
    "OUTSIDE",
    "REGION",
    "REJECTED",
    "TRACT",
    "UNCLASSIFIED",
    "VEIN",
    "Annotations",
    "Frame",
    "Shape",
    "asap_xml",
    "known_class",
    "label_key",
    "ndpa_transform",
    "read_annotations",
    "write_asap",
    "write_geojson",
    "write_nifti",
]
