"""What a result's visible files are made from: the findings, and the review."""

import gzip
import json
import zlib
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import shapely

from macn.analysis.findings import Findings
from macn.analysis.pieces import Piece, SectionChoice
from macn.analysis.review import VERDICTS, Decision
from macn.annotations import Shape
from macn.errors import DamagedError, OutputError
from macn.files import sha256, write_json
from macn.results.folder import FINDINGS, FORMAT_VERSION, REVIEW, ResultFolder

T = TypeVar("T")


@dataclass(frozen=True)
class StoredReview:
    """All that a person has decided about a slide."""

    decisions: Sequence[Decision] = ()
    sections: SectionChoice = field(default_factory=SectionChoice)


def save_findings(folder: ResultFolder, findings: Findings, provenance: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "provenance": provenance, **vars(findings)}
    content["shapes"] = [_encode(shape) for shape in findings.shapes]
    content["pieces"] = [{**vars(piece), "outline": _text_of(piece.outline)} for piece in findings.pieces]
    folder.put(FINDINGS, lambda path: path.write_bytes(gzip.compress(json.dumps(content).encode(), 1, mtime=0)))


def load_findings(folder: ResultFolder) -> tuple[Findings, dict[str, Any]] | None:
    """The findings and their provenance, if the folder has any."""

    def parse(content: dict[str, Any]) -> tuple[Findings, dict[str, Any]]:
        content = _findings_from_version_1(content) if content["format_version"] == 1 else content
        shapes = [_decode(shape) for shape in content["shapes"]]
        pieces = [Piece(**{**piece, "outline": shapely.from_wkt(piece["outline"])}) for piece in content["pieces"]]
        others = {key: content[key] for key in ("mpp", "tracts_sought", "ducts_sought", "no_collagen_reason")}
        return Findings(shapes, pieces, **others), content["provenance"]

    return _load(folder.path / FINDINGS, parse, "Delete it and segment the slide again.")


def _findings_from_version_1(content: dict[str, Any]) -> dict[str, Any]:
    """It measured all tissue as one, which becomes one piece."""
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
        "shapes": [shape for shape in content["shapes"] if shape["label"] != "Tissue"],
        "pieces": [piece] if biopsy["tissue_mm2"] else [],
        "ducts_sought": True,
        "no_collagen_reason": biopsy["no_collagen_reason"],
    }


def save_review(folder: ResultFolder, review: StoredReview, slide_fingerprint: str | None) -> None:
    decisions = [{**vars(each), "shape": _encode(_in_pixels_only(each.shape))} for each in review.decisions]
    content = {"slide": slide_fingerprint, "sections": asdict(review.sections), "decisions": decisions}
    write_json(folder.path / REVIEW, {"format_version": FORMAT_VERSION, **content})


def load_review(folder: ResultFolder) -> StoredReview:
    def parse(content: dict[str, Any]) -> StoredReview:
        decisions = [Decision(**{**item, "shape": _decode(item["shape"])}) for item in content["decisions"]]
        if unknown := [item.verdict for item in decisions if item.verdict not in VERDICTS[item.kind]]:
            raise ValueError(f"unknown verdict '{unknown[0]}'")
        return StoredReview(decisions, SectionChoice(**content.get("sections", {})))  # Version 1 had no sections.

    remedy = "Restore it from a backup, or move it away to review anew."
    return _load(folder.path / REVIEW, parse, remedy) or StoredReview()


def review_digest(folder: ResultFolder) -> str | None:
    return sha256(folder.path / REVIEW) if (folder.path / REVIEW).exists() else None


def _load(path: Path, parse: Callable[[dict[str, Any]], T], remedy: str) -> T | None:
    if not path.exists():
        return None
    try:
        content = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            return parse(content)
    except (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        raise DamagedError(f"{path}: is damaged ({error!r:.200}). {remedy}") from error
    raise OutputError(f"{path}: written by a newer MACN. Upgrade MACN.")


def _in_pixels_only(shape: Shape) -> Shape:
    """Figures in µm would go wrong when the slide's scale is corrected."""
    return replace(shape, measurements={k: v for k, v in shape.measurements.items() if not k.endswith(("_um", "_um2"))})


def _text_of(geometry: shapely.Geometry) -> str:
    return shapely.to_wkt(geometry, rounding_precision=-1)


def _encode(shape: Shape) -> dict[str, Any]:
    return {**vars(shape), "geometry": _text_of(shape.geometry)}


def _decode(content: dict[str, Any]) -> Shape:
    return Shape(**{**content, "geometry": shapely.from_wkt(content["geometry"])})
