"""From one slide to its findings, by a model or from a label file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import shapely

import macn
from macn.analysis.appearance import is_unfamiliar, unfamiliarity
from macn.analysis.findings import STAINS, Findings, gather_findings
from macn.annotations import DUCT, IGNORE, TRACT, VEIN, Annotations, Shape, label_key
from macn.classes import KNOWN_CLASSES
from macn.data.manifest import read_slide_annotations
from macn.data.manifest_checks import outside
from macn.errors import AnnotationError, ConfigError, did_you_mean
from macn.files import exclusive, sha256
from macn.inference import ObjectFinder, SlideInferer
from macn.results import ResultFolder, load_findings, save_findings
from macn.slides import Slide
from macn.workflows.publishing import EXTRA_FORMATS, is_published, publish

UNFAMILIAR = (
    "This slide looks unlike the model's training tissue, so ducts may be missed. Check the outlines, "
    "and fine-tune on a few labelled ducts from such slides."
)


class SlideAnalyser:
    """Writes a slide's result, unless it is already there; an interrupted slide goes on from its last tile.

    Args:
        inferer: finds the ducts. Without one, they come from each slide's label file.
        formats: `asap` or `nifti`, to write beside the usual files.
        stain: `trichrome` or `other`, in place of telling it from the colours.
        label_map: other names for classes in the label files.
    """

    def __init__(
        self,
        inferer: SlideInferer | None,
        formats: Sequence[str] = (),
        stain: str = "auto",
        label_map: Mapping[str, str] | None = None,
    ) -> None:
        for name in set(formats) - EXTRA_FORMATS.keys():
            raise ConfigError(f"formats: there is no '{name}'. {did_you_mean(name, EXTRA_FORMATS)}")
        if stain not in STAINS:
            raise ConfigError(f"stain: there is no '{stain}'. Give one of {', '.join(STAINS)}.")
        if inferer and inferer.model.main_class in set(KNOWN_CLASSES) - {DUCT}:
            raise ConfigError(f"model: has no class '{DUCT}', so it can't count ducts. Train it with that class too.")
        self.inferer, self.stain, self.label_map = inferer, stain, dict(label_map or {})
        self.settings = {"formats": sorted(set(formats)), "stain": stain, "label_map": self.label_map}

    def __call__(
        self, slide: Slide, fingerprint: str, folder: ResultFolder, labels: Path | None, patient: str | None
    ) -> bool:
        """Return whether there was anything to do. With a model, `labels` gives tracts, veins and doubtful areas."""
        given = self._given(slide, labels)
        provenance = self._provenance(labels)
        key = hashlib.sha256(json.dumps([provenance, slide.mpp, fingerprint]).encode()).hexdigest()[:16]
        with exclusive(folder.path):
            folder.claim(fingerprint, slide.path, patient)
            if unfinished := not is_published(folder, key):
                stored = load_findings(folder)
                if stored is None or stored[1]["key"] != key:
                    findings, remarks = self._find(slide, given, folder.journal(key))
                    finished = datetime.now(UTC).isoformat(timespec="seconds")
                    described = {"key": key, "slide": _describe(slide, fingerprint), "finished": finished}
                    stored = findings, {**remarks, **described, **provenance}
                    save_findings(folder, *stored)
                publish(folder, slide, *stored)
            folder.drop_journals()
        return unfinished

    def _given(self, slide: Slide, labels: Path | None) -> Annotations | None:
        if labels is None:
            if self.inferer is None:
                raise AnnotationError(f"{slide.path}: has no label file. Give one with --annotations.")
            return None
        given = read_slide_annotations(labels, slide).renamed(self.label_map)
        wanted = [TRACT] if self.inferer else [DUCT, TRACT]
        if not any(map(given.of, wanted)):
            raise AnnotationError(
                f"{labels}: has no '{' or '.join(wanted)}'; found {', '.join(given.summary()) or 'no shapes'}. "
                "Rename classes with `label_map`."
            )
        if problem := outside(labels, given, slide):
            raise AnnotationError(problem)
        return given

    def _find(self, slide: Slide, given: Annotations | None, journal: Path) -> tuple[Findings, dict[str, Any]]:
        if self.inferer is None:
            assert given is not None
            return gather_findings(slide, given.shapes, bool(given.of(TRACT)), self.stain), {"notices": []}
        model, tissue = self.inferer.model, self.inferer.tissue(slide)
        tracts = given.of(TRACT) if given else None
        prediction = self.inferer(slide, tissue, journal=journal, tracts=tracts and shapely.union_all(tracts))
        shapes = ObjectFinder(prediction, model, tracts).structures()
        prediction.close()
        for name in (TRACT, VEIN, IGNORE):
            if outlines := given and given.of(name):
                shapes = [shape for shape in shapes if label_key(shape.label) != label_key(name)]
                shapes += [Shape(name, outline) for outline in outlines]
        tracts_sought = given is not None or TRACT in model.all_rules
        distance = unfamiliarity(model.appearance, slide, tissue)
        notices = [*model.notices, *([UNFAMILIAR] if is_unfamiliar(distance) else [])]
        return gather_findings(slide, shapes, tracts_sought, self.stain), {
            "notices": notices,
            "unfamiliarity": distance,
            "shortcuts": self.inferer.shortcuts_on(slide),
        }

    def _provenance(self, labels: Path | None) -> dict[str, Any]:
        """Everything but the slide that a result depends on."""
        provenance: dict[str, Any] = {
            "model": None,
            "labels": labels and {"name": labels.name, "sha256": sha256(labels)},
            "settings": self.settings,
            "macn_version": macn.__version__,
        }
        if self.inferer:
            described = self.inferer.model.describe()
            kept = ("sha256", "network", "classes", "mpp", "tile_px", "halo_px", "threshold", "min_area_um2")
            provenance["model"] = {name: described[name] for name in kept}
            provenance["model"]["rules"] = {name: asdict(rule) for name, rule in self.inferer.model.all_rules.items()}
            provenance["settings"] = {
                **self.settings,
                "mixed_precision": self.inferer.mixed_precision,
                "runtime": self.inferer.runtime,
                "shortcuts": described["shortcuts"],
                "tracts_first": self.inferer.takes_shortcuts,
            }
        return provenance


def _describe(slide: Slide, fingerprint: str) -> dict[str, Any]:
    sizes = {name: getattr(slide, name) for name in ("width", "height", "mpp", "mpp_source", "origin", "backend")}
    return {"name": slide.path.name, "fingerprint": fingerprint, **sizes}
