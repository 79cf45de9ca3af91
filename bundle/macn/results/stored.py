"""What a result's visible files are made from: the findings, and the reviewer's decisions."""

import gzip
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import shapely

from macn.analysis.findings import Findings
from macn.analysis.review import VERDICTS, Decision
from macn.annotations import Shape
from macn.errors import OutputError
from macn.files import sha256, write_json
from macn.results.folder import ResultFolder

FORMAT_VERSION = 1
FINDINGS, REVIEW = ".findings.json.gz", "review.json"

T = TypeVar("T")


def save_findings(folder: ResultFolder, findings: Findings, provenance: dict[str, Any]) -> None:
    content = {"format_version": FORMAT_VERSION, "provenance": provenance, **vars(findings)}
    text = json.dumps({**content, "shapes": [_encode(shape) for shape in findings.shapes]})
    folder.put(FINDINGS, lambda path: path.write_bytes(gzip.compress(text.encode(), 1, mtime=0)))


def load_findings(folder: ResultFolder) -> tuple[Findings, dict[str, Any]] | None:
    """The findings and their provenance, if the folder has any."""

    def parse(content: dict[str, Any]) -> tuple[Findings, dict[str, Any]]:
        shapes = [_decode(shape) for shape in content["shapes"]]
        return Findings(shapes, content["biopsy"], content["mpp"], content["tracts_sought"]), content["provenance"]

    return _load(folder.path / FINDINGS, parse, "Delete it and segment the slide again.")


def save_decisions(folder: ResultFolder, decisions: Sequence[Decision]) -> None:
    listed = [{**vars(decision), "shape": _encode(decision.shape)} for decision in decisions]
    write_json(folder.path / REVIEW, {"format_version": FORMAT_VERSION, "decisions": listed})


def load_decisions(folder: ResultFolder) -> list[Decision]:
    def parse(content: dict[str, Any]) -> list[Decision]:
        decisions = [Decision(**{**item, "shape": _decode(item["shape"])}) for item in content["decisions"]]
        if unknown := [item.verdict for item in decisions if item.verdict not in VERDICTS[item.kind]]:
            raise ValueError(f"unknown verdict '{unknown[0]}'")
        return decisions

    return _load(folder.path / REVIEW, parse, "Restore it from a backup, or move it away to review anew.") or []


def review_digest(folder: ResultFolder) -> str | None:
    return sha256(folder.path / REVIEW) if (folder.path / REVIEW).exists() else None


def _load(path: Path, parse: Callable[[dict[str, Any]], T], remedy: str) -> T | None:
    if not path.exists():
        return None
    try:
        content = json.loads(gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes())
        if content["format_version"] <= FORMAT_VERSION:
            return parse(content)
    except (OSError, EOFError, ValueError, KeyError, TypeError, shapely.errors.ShapelyError) as error:
        raise OutputError(f"{path}: is damaged ({error!r}). {remedy}") from error
    raise OutputError(f"{path}: written by a newer MACN. Upgrade MACN.")


def _encode(shape: Shape) -> dict[str, Any]:
    return {**vars(shape), "geometry": shapely.to_wkt(shape.geometry, rounding_precision=-1)}


def _decode(content: dict[str, Any]) -> Shape:
    return Shape(**{**content, "geometry": shapely.from_wkt(content["geometry"])})
