"""The store of corrections: one file for each reading of a slide. Whatever corrects a slide writes here."""

import json
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

import shapely

from macn.analysis.corrections import Correction, Reading
from macn.analysis.pieces import SectionChoice
from macn.annotations import Shape
from macn.errors import DamagedError, SignedOffError
from macn.files import atomic, exclusive, sha256
from macn.results.first_reviews import reading_from_version_1
from macn.results.folder import FORMAT_VERSION, REVIEW, SECOND_REVIEW, ResultFolder
from macn.results.stored import decode_shape, encode_shape, load_findings, load_stored, text_of

_REMEDY = "Restore it from a backup, or move it away to review anew."


def review_lock(folder: ResultFolder) -> AbstractContextManager[None]:
    """Held, for a moment, by whoever changes a reading or the findings that it is laid over."""
    return exclusive(folder.path, wait=True, name=".review.lock")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def stamped(correction: Correction, who: str, own_id: str | None = None) -> Correction:
    return replace(correction, who=who, when=now(), id=own_id or uuid.uuid4().hex)


class CorrectionStore:
    """One reading of a slide. The second is that of another reader, and reaches no report and no training.

    Args:
        slide_fingerprint: is stored, so that a review is never lent to another slide.
    """

    def __init__(self, folder: ResultFolder, slide_fingerprint: str | None = None, is_second: bool = False) -> None:
        self.folder, self.slide_fingerprint = folder, slide_fingerprint
        self.path = folder.path / (SECOND_REVIEW if is_second else REVIEW)
        self._loaded: tuple[str | None, Reading] | None = None
        self._texts: dict[tuple[str, str | None], str] = {}

    def digest(self) -> str | None:
        return sha256(self.path) if self.path.exists() else None

    def load(self) -> Reading:
        digest = self.digest()
        if self._loaded is None or self._loaded[0] != digest:
            self._loaded = digest, load_stored(self.path, self._parse, _REMEDY) or Reading()
        return self._loaded[1]

    def add(self, correction: Correction) -> None:
        """Nothing happens if a correction with its id is there already."""

        def with_it(reading: Reading) -> Reading:
            is_known = any(each.id == correction.id for each in reading.history)
            return reading if is_known else replace(reading, history=[*reading.history, correction])

        with review_lock(self.folder):
            self.change(with_it)

    def change(self, changed: Callable[[Reading], Reading]) -> None:
        """The caller holds `review_lock`. The only change to a signed reading is to withdraw its signature."""
        before = self.load()
        reading = changed(before)
        if reading is before:
            return
        if (signed := before.sign_off) and reading.sign_off:
            raise SignedOffError(f"{self.folder.path.name}: {signed.who} has signed it off. Reopen it to change it.")
        self.save(reading)

    def save(self, reading: Reading) -> None:
        """One correction a line."""
        head = {"format_version": FORMAT_VERSION, "slide": self.slide_fingerprint, "sections": asdict(reading.sections)}
        lines = ",\n".join(map(self._text_of, reading.history))
        with atomic(self.path) as scratch:
            scratch.write_text(f'{json.dumps(head)[:-1]}, "corrections": [\n{lines}\n]}}\n', encoding="utf-8")
        self._loaded = self.digest(), reading

    def _text_of(self, correction: Correction) -> str:
        if (key := (correction.id, correction.withdrawn)) not in self._texts:
            classes_by_area: dict[str, list[str]] = {}
            for name, area in correction.looked.items():
                classes_by_area.setdefault(text_of(area), []).append(name)
            looked = [{"classes": names, "area": area} for area, names in classes_by_area.items()]
            objects = [encode_shape(_in_pixels_only(shape)) for shape in correction.objects]
            self._texts[key] = json.dumps(
                {**vars(correction), "looked": looked, "objects": objects}, ensure_ascii=False
            )
        return self._texts[key]

    def _parse(self, content: dict[str, Any]) -> Reading:
        if content["format_version"] == 1:
            stored = None
            with suppress(DamagedError):
                stored = load_findings(self.folder)
            return reading_from_version_1(content["decisions"], stored[0] if stored else None)
        history = []
        for each in content["corrections"]:
            looked = {name: shapely.from_wkt(part["area"]) for part in each["looked"] for name in part["classes"]}
            history.append(
                Correction(**{**each, "looked": looked, "objects": list(map(decode_shape, each["objects"]))})
            )
        return Reading(history, SectionChoice(**content["sections"]))


def with_withdrawn(reading: Reading, correction_id: str, by: str | None) -> Reading:
    """Take a correction back, or with `by` None restore it. It stays in the history."""
    note = by and f"{by}, {now()}"
    history = [replace(each, withdrawn=note) if each.id == correction_id else each for each in reading.history]
    return replace(reading, history=history)


def _in_pixels_only(shape: Shape) -> Shape:
    """Figures in µm would go wrong when the slide's scale is corrected."""
    return replace(shape, measurements={k: v for k, v in shape.measurements.items() if not k.endswith(("_um", "_um2"))})
