"""Manifests: which slides there are, where their labels are, and which side of the split each is on."""

from macn.manifests.checks import outside
from macn.manifests.loading import LabelledSlide, Source, load_manifest, read_manifest, read_slide_annotations
from macn.manifests.rows import Row, normal_split

__all__ = [
    "LabelledSlide",
    "Row",
    "Source",
    "load_manifest",
    "normal_split",
    "outside",
    "read_manifest",
    "read_slide_annotations",
]
