"""Whole-slide images: reading at any scale, finding tissue, writing pyramids.

Coordinates are level-0 pixels, (x, y); scales are µm per pixel. MONAI and torch are imported at the first pixel read.
"""

from macn.slides.header import Header, Level, read_header
from macn.slides.identity import SLIDE_SUFFIXES, UNREADABLE_FORMATS, fingerprint, slide_key
from macn.slides.overview import read_tissue
from macn.slides.pairs import read_pair, split_pair, split_views
from macn.slides.slide import Slide, open_slide
from macn.slides.specimen import Specimen, find_specimen, find_tissue
from macn.slides.writing import write_mask, write_slide

__all__ = [
    "SLIDE_SUFFIXES",
    "UNREADABLE_FORMATS",
    "Header",
    "Level",
    "Slide",
    "Specimen",
    "find_specimen",
    "find_tissue",
    "fingerprint",
    "open_slide",
    "read_header",
    "read_pair",
    "read_tissue",
    "slide_key",
    "split_pair",
    "split_views",
    "write_mask",
    "write_slide",
]
