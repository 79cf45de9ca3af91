"""The slides and labels that MONAI Label sees. Names from a request are looked up, never taken for paths."""

import logging
import re
import shutil
from pathlib import Path
from typing import Any

import shapely

from macn.annotations import read_annotations
from macn.data.manifest import read_manifest
from macn.errors import AnnotationError, ManifestError, ScaleError, SlideError
from macn.files import atomic, sha256, write_csv
from macn.results.submissions import Submissions
from macn.slides import Slide, open_slide, read_header

log = logging.getLogger(__name__)

_PATCH = re.compile(r"(.+)-patch-(-?\d+)_(-?\d+)_(\d+)_(\d+)")
_CROP_SUFFIXES = (".png", ".jpg", ".jpeg")


class SlideStore:
    """As much of MONAI Label's Datastore as the served routes call.

    Args:
        mpp: the scale of slides and uploads that state none.
    """

    def __init__(self, folder: Path, work: Path, uploads: Path, mpp: float | None) -> None:
        self.folder, self.work, self.uploads, self.mpp = folder, work, uploads.resolve(), mpp

    def slides(self) -> dict[str, Path]:
        """By the name that QuPath gives them: without the extension."""
        crops = sorted((self.work / "crops").glob("[!.]*"))
        named: dict[str, Path] = {}
        for path in [*(row.slide for row in read_manifest(self.folder)), *crops]:
            if (first := named.setdefault(path.stem.removesuffix(".ome"), path)) != path:
                raise ManifestError(f"{first} and {path.name}: QuPath would call both the same. Rename one.")
        return named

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

    def labels(self, name: str) -> Submissions:
        return Submissions(self.work / "labels" / f"{name}.labels", self.open(name))

    def least_labelled(self) -> list[str]:
        """The slides that can be read, those with the fewest submissions first."""
        counts = {}
        for name, path in self.slides().items():
            try:
                counts[name] = (path.parent != self.folder, len(self.labels(name).files()))
            except SlideError as error:
                log.warning("%s", error)
        return sorted(counts, key=counts.__getitem__)

    def write_manifest(self) -> Path:
        rows = []
        for name in self._labelled():
            labels = self.labels(name)
            slide, patient = labels.slide, found[1] if (found := _PATCH.fullmatch(name)) else name
            rows.append({"slide": slide.path, "annotations": labels.write(), "patient": patient, "mpp": slide.mpp})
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
        labels = self.labels(name)
        (x, y), window = labels.slide.origin, None
        if patch and name != image_id:
            left, top, width, height = map(int, patch.groups()[1:])
            x, y = x + left, y + top
            window = shapely.box(x, y, x + width, y + height)
        elif known[name].parent != self.folder:
            window = shapely.box(0, 0, labels.slide.width, labels.slide.height)
        labels.add(read_annotations(Path(label_filename)).shifted(x, y), window)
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
        return [name for name in self.slides() if any((self.work / "labels" / f"{name}.labels").glob("[0-9]*"))]
