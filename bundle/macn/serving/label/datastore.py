"""The slides and labels that MONAI Label sees. Names from a request are looked up, never taken for paths."""

import logging
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import shapely
from shapely import Geometry

from macn.analysis.corrections import Reading
from macn.annotations import DUCT, read_annotations
from macn.annotations.asap import submitted_box
from macn.errors import AnnotationError, MacnError, ManifestError, ScaleError, SlideError
from macn.files import atomic, sha256, write_csv
from macn.manifests import outside, read_manifest
from macn.results import Books, CorrectionStore, read_entry
from macn.results.entry import Entry
from macn.results.folder import FINDINGS
from macn.results.reviews import stamped
from macn.results.submissions import SUBMITTER, from_first_release, from_submission
from macn.slides import Slide, fingerprint, open_slide, read_header
from macn.workflows.corrections import write_training_labels
from macn.workflows.review import Review

log = logging.getLogger(__name__)

_PATCH = re.compile(r"(.+)-patch-(-?\d+)_(-?\d+)_(\d+)_(\d+).*")
_CROP_SUFFIXES = (".png", ".jpg", ".jpeg")


class SlideStore:
    """As much of MONAI Label's Datastore as the served routes call.

    Args:
        work: an output folder, as `macn segment` has. Each slide's corrections are in its folder there.
        mpp: the scale of slides and uploads that state none.
        own_classes: those of the served model, which may be submitted beside the known ones.
    """

    def __init__(
        self, folder: Path, work: Path, uploads: Path, mpp: float | None, own_classes: Sequence[str] = ()
    ) -> None:
        self.own_classes = own_classes
        self.folder, self.work, self.uploads, self.mpp = folder, work, uploads.resolve(), mpp
        self._books, self._lock = Books(work), threading.Lock()

    def slides(self) -> dict[str, Path]:
        """By the name that QuPath gives them: without the extension."""
        crops = sorted((self.work / "crops").glob("[!.]*"))
        named: dict[str, Path] = {}
        ambiguous = set()
        for path in [*(row.slide for row in read_manifest(self.folder, with_labels=False)), *crops]:
            name = path.stem.removesuffix(".ome")
            if (first := named.setdefault(name, path)) != path:
                log.warning("%s and %s: QuPath calls both the same, so neither is served. Rename one.", first, path)
                ambiguous.add(name)
        return {name: path for name, path in named.items() if name not in ambiguous}

    def open(self, name: str) -> Slide:
        path = self.slides().get(name)
        if path is None and "\0" not in str(name) and Path(str(name)).resolve().parent == self.uploads:
            path = Path(name)
        if path is None:
            raise SlideError(f"There is no slide '{name}' in {self.folder}.")
        if (own := read_header(path).mpp) is None and self.mpp is None:
            what = "An uploaded image" if path.parent == self.uploads else path.name
            raise ScaleError(f"{what} has no scale. Start the server with --mpp, or put the slide in {self.folder}.")
        return open_slide(path, None if own else self.mpp)

    def reading(self, name: str) -> Reading:
        """All corrections of a slide, whoever made them."""
        slide = self.open(name)
        with self._lock:
            folder = self._books.find(slide.path, fingerprint(slide.path)) if self.work.is_dir() else None
        return CorrectionStore(folder).load() if folder else Reading()

    def labelled_area(self, name: str) -> Geometry:
        return shapely.union_all([each.looked.get(DUCT) for each in self.reading(name).corrections])

    def take_in_first_release(self) -> None:
        """Add to the store of corrections the submissions that version 0.1.0 kept in files of their own."""
        for name in self.slides():
            if (files := self.work / "labels" / f"{name}.labels").is_dir():
                with _skipping_bad_slide():
                    for correction in from_first_release(files, self.open(name)):
                        self._store(self.open(name)).add(correction)

    def least_labelled(self) -> list[str]:
        """The slides that can be read, those with the fewest corrections first."""
        counts = {}
        for name, path in self.slides().items():
            with _skipping_bad_slide():
                counts[name] = (path.parent != self.folder, len(self.reading(name).corrections))
        return sorted(counts, key=counts.__getitem__)

    def write_manifest(self) -> Path:
        rows = []
        for name in self._labelled():
            slide = self.open(name)
            folder = self._store(slide).folder
            if labels := write_training_labels(folder, slide):
                said = (read_entry(folder) or Entry()).columns
                patient = said.get("patient") or (found[1] if (found := _PATCH.fullmatch(name)) else name)
                row = {"slide": slide.path, "annotations": labels, "patient": patient, "split": said.get("split")}
                rows.append({**row, "mpp": slide.mpp})
        if not rows:
            raise ManifestError("No labels have been submitted yet. Submit some, then train.")
        write_csv(self.work / "manifest.csv", list(rows[0]), rows)
        return self.work / "manifest.csv"

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        """A crop of a slide that is here is not kept: its labels go onto the slide, where they have context."""
        known, upload = self.slides(), Path(image_filename)
        if (patch := _PATCH.fullmatch(image_id)) and patch[1] in known:
            return image_id
        if upload.suffix.lower() not in _CROP_SUFFIXES:
            raise SlideError(f"Only PNG and JPEG crops can be uploaded. Copy slides into {self.folder}.")
        self.open(image_filename)
        name = re.sub(r"[^\w -]", "_", image_id)[-120:]
        if name in known and sha256(known[name]) != sha256(upload):
            name = f"{sha256(upload)[:8]}-{name}"
        if name not in known:
            with atomic(self.work / "crops" / f"{name}{upload.suffix.lower()}") as scratch:
                shutil.copyfile(upload, scratch)
        return name

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag != "final":
            raise AnnotationError(f"Labels with the tag '{label_tag}' are not stored. Submit them as 'final'.")
        known, patch = self.slides(), _PATCH.fullmatch(image_id)
        name = patch[1] if patch and image_id not in known else image_id
        if name not in known:
            raise SlideError(f"There is no slide '{name}' in {self.folder}.")
        slide = self.open(name)
        labels, (x, y), window = read_annotations(Path(label_filename)), slide.origin, None
        named_box = [int(number) for number in patch.groups()[1:]] if patch else None
        # QuPath's dialog lets the user edit the place and the name apart, and counts from the place.
        box = submitted_box(Path(label_filename)) or named_box
        if box and name != image_id:
            left, top, width, height = box
            x, y = x + left, y + top
            window = shapely.box(x, y, x + width, y + height)
        elif known[name].parent != self.folder:
            if box and (box[2:] != [slide.width, slide.height] or named_box not in (None, box)):
                raise AnnotationError("The labels are of another place than the crop. Don't edit the place.")
            window = shapely.box(0, 0, slide.width, slide.height)
        labels = labels.shifted(x, y)
        if problem := outside("The submission", labels, slide):
            raise AnnotationError(problem)
        correction = from_submission(labels, slide, window, self.own_classes)
        store = self._store(slide)
        store.add(stamped(correction, SUBMITTER))
        if (store.folder.path / FINDINGS).exists():
            Review(store.folder).publish()
        return image_id

    def get_image_uri(self, image_id: str) -> str:
        return str(self.slides().get(image_id, ""))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        return {}

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        """MONAI Label notes here what it has offered. The labelled regions say that well enough."""

    def datalist(self) -> list[dict[str, str]]:
        return [
            {"image": str(row.slide), "label": str(row.annotations)} for row in read_manifest(self.write_manifest())
        ]

    def status(self) -> dict[str, int]:
        return {"total": len(self.slides()), "completed": len(self._labelled())}

    def json(self) -> dict[str, Any]:
        return {"objects": {name: {"image": {"ext": path.suffix}} for name, path in self.slides().items()}}

    def _labelled(self) -> list[str]:
        return [name for name in self.least_labelled() if self.reading(name).corrections]

    def _store(self, slide: Slide) -> CorrectionStore:
        identity = fingerprint(slide.path)
        with self._lock:
            return CorrectionStore(self._books.claim(slide.path, identity, {}), identity)


@contextmanager
def _skipping_bad_slide() -> Iterator[None]:
    """One slide must not keep the server from the others."""
    try:
        yield
    except MacnError as error:
        log.warning("%s", error)
