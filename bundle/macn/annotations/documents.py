"""Parsing JSON and XML within the limits."""

import gzip
import io
import json
import math
import zipfile
from pathlib import Path
from typing import IO, Any
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from macn.annotations import limits
from macn.errors import AnnotationError


def load_json(path: Path) -> Any:
    content = _content(path)
    limits.check_vertices(content.count(b"[") + content.count(b"{"))
    try:
        return json.loads(content)
    except RecursionError:
        limits.check_nesting(math.inf)
    except ValueError as error:
        raise AnnotationError(f"it is not valid JSON ({error}); {_start(content)}. Export it again.") from error


def load_xml(path: Path) -> Element:
    content = _content(path)
    limits.check_vertices(content.count(b"<"))
    depth = 0
    try:
        events = ElementTree.iterparse(io.BytesIO(content.lstrip()), ("start", "end"))
        for event, _ in events:
            depth += 1 if event == "start" else -1
            limits.check_nesting(depth)
    except DefusedXmlException as error:
        raise AnnotationError("it declares XML entities, which no viewer writes. Export it again.") from error
    except ParseError as error:
        raise AnnotationError(f"it is not valid XML ({error}); {_start(content)}. Export it again.") from error
    return events.root


def number(text: str | None) -> float:
    """A number in XML. Viewers write it in the computer's locale, so it may have a decimal comma."""
    try:
        return float((text or "").replace(",", "."))
    except ValueError:
        raise AnnotationError(f"a coordinate is {text!r:.40}, not a number. Export it again.") from None


def _content(path: Path) -> bytes:
    too_large = path.stat().st_size > limits.MAX_BYTES
    if not too_large:
        with _unpacked(path) as file:
            content = file.read(limits.MAX_BYTES + 1)
    if too_large or len(content) > limits.MAX_BYTES:
        raise AnnotationError(
            f"it is larger than {limits.MAX_BYTES // 2**20} MiB. Export annotations only, without detections."
        )
    return content


def _unpacked(path: Path) -> IO[bytes] | gzip.GzipFile:
    if path.suffix.lower() == ".gz":
        return gzip.open(path)
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            # macOS adds a folder of its own to each archive.
            names = [name for name in archive.namelist() if not name.startswith("__MACOSX/") and name[-1] != "/"]
            if len(names) != 1:
                raise AnnotationError(f"the archive holds {len(names)} files, not one. Unpack it.")
            return archive.open(names[0])
    return path.open("rb")


def _start(content: bytes) -> str:
    return f"it starts with {repr(content[:24])[1:]}" if content else "it is empty"
