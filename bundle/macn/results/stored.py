"""What a result's visible files are made from: the findings."""

import gzip
import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import shapely

from macn.analysis.findings import Findings
from macn.analysis.pieces import Piece
from macn.annotations import Shape
from macn.errors import DamagedError, OutputError
from macn.results.folder import FINDINGS, FORMAT_VERSION, ResultFolder


def save_findings(folder: ResultFolder, findings: Findings, provenance: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "provenance": provenance, **vars(findings)}
    content["shapes"] = [encode_shape(shape) for shape in findings.shapes]
    content["pieces"] = [{**vars(piece), "outline": text_of(piece.outline)} for piece in findings.pieces]
    folder.put(FINDINGS, lambda path: path.write_bytes(gzip.compress(json.dumps(content).encode(), 1, mtime=0)))


def load_findings(folder: ResultFolder) -> tuple[Findings, dict[str, Any]] | None:
    """The findings and their provenance, if the folder has any."""

    def parse(content: dict[str, Any]) -> tuple[Findings, dict[str, Any]]:
        content = _findings_from_version_1(content) if content["format_version"] == 1 else content
        shapes = [decode_shape(shape) for shape in content["shapes"]]
        pieces = [Piece(**{**piece, "outline": shapely.from_wkt(piece["outline"])}) for piece in content["pieces"]]
        others = {key: content[key] for key in ("mpp", "tracts_sought", "ducts_sought", "no_collagen_reason")}
        return Findings(shapes, pieces, **others), content["provenance"]

    return load_stored(folder.path / FINDINGS, parse, "Delete it and segment the slide again.")


def _findings_from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """It measured all tissue as one, which becomes one piece. Its bridges are derived anew, from its collagen."""
    biopsy = content["biopsy"]
    piece = {
        "name": "A",
        "outline": next((s["geometry"] for s in content["shapes"] if s["label"] == "Tissue"), "POLYGON EMPTY"),
        "section": 1,
        "area_mm2": biopsy["tissue_mm2"],
        "length_mm": biopsy["length_mm"],
        "cores": biopsy["core_pieces"] or 0,
        "collagen_share": None if biopsy["collagen_percent"] is None else biopsy["collagen_percent"] / 100,
    }
    return {
        **content,
        "shapes": [shape for shape in content["shapes"] if not shape["label"].startswith(("Tissue", "Bridge:"))],
        "pieces": [piece] if biopsy["tissue_mm2"] else [],
        "ducts_sought": True,
        "no_collagen_reason": biopsy["no_collagen_reason"],
    }


def load_stored[T](path: Path, parse: Callable[[dict[str, Any]], T], remedy: str) -> T | None:
    if not path.exists():
        return None
    try:
        content = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            return parse(content)
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        raise DamagedError(f"{path}: is damaged ({error!r:.200}). {remedy}") from error
    raise OutputError(f"{path}: written by a newer MACN. Upgrade MACN.")


def text_of(geometry: shapely.Geometry) -> str:
    return shapely.to_wkt(geometry, rounding_precision=-1)


def encode_shape(shape: Shape) -> dict[str, Any]:
    return {**vars(shape), "geometry": text_of(shape.geometry)}


def decode_shape(content: dict[str, Any]) -> Shape:
    return Shape(**{**content, "geometry": shapely.from_wkt(content["geometry"])})
