"""Writing small uncompressed CZI files, as a slide scanner lays them out: scenes of tiles, with a pyramid."""

import struct

import cv2
import numpy as np

_TILE_PX = 256
_PIXEL_TYPES = {(1, 1): 0, (3, 1): 3, (3, 2): 4}
_DISTANCES = "".join(f'<Distance Id="{axis}"><Value>5e-07</Value></Distance>' for axis in "XY")
_METADATA = f"<ImageDocument><Metadata><Scaling><Items>{_DISTANCES}</Items></Scaling></Metadata></ImageDocument>"
_HEADER_BYTES = 544


def write_czi(path, planes, corners=((0, 0),), factors=(1,)):
    """The same focal planes at each corner, at 0.5 µm per pixel, and reduced by each factor."""
    body, entries = b"", []
    for scene, (left, top) in enumerate(corners):
        for depth, plane in enumerate(planes):
            for factor in factors:
                for number, (x, y, area) in enumerate(_tiles(plane, _TILE_PX * factor)):
                    stored = np.atleast_3d(cv2.resize(area, None, None, 1 / factor, 1 / factor, cv2.INTER_AREA))
                    axes = [("X", left + x, area.shape[1], stored.shape[1]), ("Y", top + y, len(area), len(stored))]
                    axes += [("Z", depth, 1, 1), ("C", 0, 1, 1), ("S", scene, 1, 1)]
                    axes += [("M", number, 1, 1)] if factor == 1 else []
                    entries.append(_entry(stored, _HEADER_BYTES + len(body), factor > 1, axes))
                    start = struct.pack("<iiq", 0, 0, stored.nbytes) + entries[-1]
                    body += _segment("ZISRAWSUBBLOCK", start.ljust(256, b"\0") + stored[..., ::-1].tobytes())
    directory = _segment("ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries))
    metadata = _segment("ZISRAWMETADATA", struct.pack("<i252x", len(_METADATA)) + _METADATA.encode())
    places = _HEADER_BYTES + len(body), _HEADER_BYTES + len(body) + len(directory)
    header = _segment("ZISRAWFILE", struct.pack("<ii44xqq", 1, 0, *places).ljust(512, b"\0"))
    path.write_bytes(header + body + directory + metadata)
    return path


def _tiles(plane, side):
    height, width = plane.shape[:2]
    return [(x, y, plane[y : y + side, x : x + side]) for y in range(0, height, side) for x in range(0, width, side)]


def _entry(pixels, position, is_reduced, axes):
    kind = _PIXEL_TYPES[pixels.shape[2], pixels.itemsize]
    start = struct.pack("<2siq8xB5xi", b"DV", kind, position, 2 * is_reduced, len(axes))
    return start + b"".join(struct.pack("<4sii4xi", name.encode(), *numbers) for name, *numbers in axes)


def _segment(name, content):
    return struct.pack("<16sqq", name.encode(), len(content), len(content)) + content
