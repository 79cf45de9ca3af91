import gzip
import json
import struct
import zlib

import numpy as np
import pytest
import tifffile

from macn.annotations import limits, read_annotations
from macn.errors import AnnotationError


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"


def scribble():
    return json.dumps(
        {"type": "Polygon", "coordinates": [np.random.default_rng(0).random((5000, 2)).tolist()]}
    ).encode()


REFUSED = {
    "project.qpdata": (lambda: b"", "not a label format.*Export objects as GeoJSON"),
    "empty.geojson": (lambda: b"", "it is empty"),
    "page.geojson": (lambda: b"<!DOCTYPE html>", "starts with '<!DOCTYPE html>'"),
    "text.png": (lambda: b"text", "wrong suffix"),
    "vertices.json": (lambda: b"[" + b"[]," * limits.MAX_VERTICES + b"[]]", "10,000,000 vertices"),
    "vertices.xml": (lambda: b"<a>" + b"<b/>" * limits.MAX_VERTICES + b"</a>", "10,000,000 vertices"),
    "deep.json": (lambda: b"[" * 100 + b"]" * 100, "nested more than 64"),
    "deeper.json": (lambda: b"[" * 100_000, "nested more than 64"),
    "deep.xml": (lambda: b"<a>" * 100_000, "nested more than 64"),
    "entities.xml": (lambda: b'<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
    "far.json": (lambda: b'{"type":"Polygon","coordinates":[[[0,0],[1e300,0],[0,1]]]}', "1,000,000,000 px"),
    "scribble.json": (scribble, "crosses itself more than 10,000 times"),
    "vast.png": (lambda: png_header(100_000, 80_000), "100000x80000.*tiled TIFF"),
    "packed.geojson.gz": (lambda: gzip.compress(bytes(2**20)) * 300, "larger than 256 MiB"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_refusals(tmp_path, name):
    content, message = REFUSED[name]
    (tmp_path / name).write_bytes(content())
    with pytest.raises(AnnotationError, match=f"{name}: .*{message}"):
        read_annotations(tmp_path / name)


def test_a_file_over_the_size_limit(tmp_path):
    with (tmp_path / "large.xml").open("wb") as file:
        file.truncate(limits.MAX_BYTES + 1)
    with pytest.raises(AnnotationError, match="larger than 256 MiB"):
        read_annotations(tmp_path / "large.xml")


def test_a_tiff_that_claims_a_vast_size(tmp_path):
    tifffile.imwrite(tmp_path / "vast.tiff", np.zeros((16, 16), np.uint8), tile=(16, 16), metadata=None)
    with tifffile.TiffFile(tmp_path / "vast.tiff", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(2**30)
    with pytest.raises(AnnotationError, match="more than 200,000,000,000 px"):
        read_annotations(tmp_path / "vast.tiff")


def test_a_missing_file(tmp_path):
    with pytest.raises(AnnotationError, match=r"gone\.geojson: no such label file"):
        read_annotations(tmp_path / "gone.geojson")
