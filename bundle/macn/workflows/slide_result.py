"""From one slide to its findings, by a model or from a label file."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import shapely

import macn
from macn.analysis.appearance import is_unfamiliar, unfamiliarity
from macn.analysis.fibrosis import STAINS, with_fibrosis
from macn.analysis.findings import Findings, gather_findings
from macn.analysis.nuclei import scale_notice
from macn.annotations import DUCT, IGNORE, KNOWN_CLASSES, TRACT, VEIN, Annotations, Shape, label_key
from macn.errors import AnnotationError, ConfigError, SlideError, did_you_mean
from macn.files import sha256
from macn.inference import ObjectFinder, SlideInferer
from macn.results import ResultFolder, load_findings, review_lock, save_findings
from macn.results.reviews import now
from macn.slides import Slide, find_specimen, fingerprint, open_slide
from macn.workflows.given_labels import missing_ducts_notice, read_given, unknown_classes_notice
from macn.workflows.kept_results import keep_finished_reviews, keep_if_signed, key_of, undamaged_findings
from macn.workflows.publishing import EXTRA_FORMATS, is_published, publish

UNFAMILIAR = (
    "This slide looks unlike the model's training tissue, so ducts may be missed. Check the outlines, "
    "and fine-tune on a few labelled ducts from such slides."
)


@dataclass(frozen=True)
class Job:
    """A slide, and what its user has said of it. `columns` go into the cohort's tables."""

    path: Path
    mpp: float | None
    labels: Path | None = None
    stain: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)


class SlideAnalyser:
    """Writes a slide's result. Of outlines, fibrosis and files, each is redone only if its own inputs have changed.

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
        if isinstance(formats, str):
            raise ConfigError(f"formats: {formats!r} can't be used. Give a list, such as [{formats}].")
        if not isinstance(label_map, Mapping | None):
            raise ConfigError(f"label_map: {label_map!r} can't be used. Write it as {{NAME IN THE FILE: CLASS}}.")
        for name in set(formats) - EXTRA_FORMATS.keys():
            raise ConfigError(f"formats: there is no '{name}'. {did_you_mean(name, EXTRA_FORMATS)}")
        if stain not in STAINS:
            raise ConfigError(f"stain: there is no '{stain}'. Give one of {', '.join(STAINS)}.")
        if inferer and inferer.model.main_class in set(KNOWN_CLASSES) - {DUCT}:
            raise ConfigError(f"model: has no class '{DUCT}', so it can't count ducts. Train it with that class too.")
        self.inferer, self.formats, self.stain = inferer, sorted(set(formats)), stain
        self.label_map = dict(label_map or {})

    def __call__(self, job: Job, identity: str, folder: ResultFolder) -> bool:
        """Return whether there was anything to do. The caller holds the folder's lock.

        With a model, the job's labels give tracts, veins and doubtful areas. `identity` is the slide's fingerprint.
        """
        if keep_if_signed(folder, job.path, self.formats):
            return False
        slide, stain = open_slide(job.path, job.mpp), job.stain or self.stain
        given = self._given(slide, job.labels)
        provenance = self._provenance(job.labels)
        outlines_key = key_of(provenance, slide.mpp, identity)
        provenance["settings"] |= {"formats": self.formats, "stain": stain}
        key = key_of(provenance, outlines_key, slide.path.name)
        provenance |= {"key": key, "outlines_key": outlines_key, "slide": _describe(slide, identity)}
        if has_work := not is_published(folder, key):
            stored = _stored(folder, outlines_key)
            findings, earlier = stored or self._find(slide, given, folder.journal(outlines_key))
            if earlier.get("settings", {}).get("stain") != stain:
                findings = with_fibrosis(findings, slide, stain)
            if fingerprint(slide.path) != identity:
                raise SlideError(f"{slide.path}: changed while it was read. Run again when its copy has ended.")
            with review_lock(folder):
                if keep_if_signed(folder, job.path, self.formats):
                    return False
                if not stored:
                    keep_finished_reviews(folder, slide, identity)
                save_findings(folder, findings, earlier | provenance)
            publish(folder, slide, findings, earlier | provenance)
        folder.drop_journals()
        return has_work

    def stored_findings(self, slide: Slide, identity: str, folder: ResultFolder) -> Findings | None:
        """The folder's findings, if they are what this analyser would find without a label file."""
        stored = load_findings(folder)
        wanted = key_of(self._provenance(None), slide.mpp, identity)
        return stored[0] if stored and stored[1].get("outlines_key") == wanted else None

    def _given(self, slide: Slide, labels: Path | None) -> Annotations | None:
        if labels is not None:
            return read_given(labels, slide, self.label_map, [TRACT] if self.inferer else [DUCT, TRACT])
        if self.inferer is None:
            raise AnnotationError(f"{slide.path}: has no label file. Give one with --annotations.")
        return None

    def _find(self, slide: Slide, given: Annotations | None, journal: Path) -> tuple[Findings, dict[str, Any]]:
        """The outlines, and what is to be said of them."""
        if self.inferer:
            findings, remarks = self._by_model(self.inferer, slide, given, journal)
        else:
            assert given is not None
            missing_ducts = missing_ducts_notice(given)
            findings = gather_findings(slide, given.shapes, bool(given.of(TRACT)), ducts_sought=not missing_ducts)
            remarks = {"notices": [missing_ducts]}
        notices = [scale_notice(slide, find_specimen(slide).outline), *remarks["notices"]]
        notices += [unknown_classes_notice(given)] if given else []
        finished = now()
        return findings, {**remarks, "notices": [notice for notice in notices if notice], "finished": finished}

    def _by_model(
        self, inferer: SlideInferer, slide: Slide, given: Annotations | None, journal: Path
    ) -> tuple[Findings, dict[str, Any]]:
        model, tissue = inferer.model, find_specimen(slide).with_margin
        tracts = given.of(TRACT) if given else None
        prediction = inferer(slide, tissue, journal=journal, tracts=tracts and shapely.union_all(tracts))
        shapes = ObjectFinder(prediction, model, tracts).structures()
        prediction.close()
        for name in (TRACT, VEIN, IGNORE):
            if outlines := given and given.of(name):
                shapes = [shape for shape in shapes if label_key(shape.label) != label_key(name)]
                shapes += [Shape(name, outline) for outline in outlines]
        distance = unfamiliarity(model.appearance, slide, tissue)
        return gather_findings(slide, shapes, tracts_sought=given is not None or TRACT in model.all_rules), {
            "notices": [*model.notices, *([UNFAMILIAR] if is_unfamiliar(distance) else [])],
            "unfamiliarity": distance,
            "shortcuts": inferer.shortcuts_on(slide),
        }

    def _provenance(self, labels: Path | None) -> dict[str, Any]:
        """Everything but the slide that the outlines depend on."""
        provenance: dict[str, Any] = {
            "model": None,
            "labels": labels and {"name": labels.name, "sha256": sha256(labels)},
            "settings": {"label_map": self.label_map},
            "macn_version": macn.__version__,
        }
        if self.inferer:
            described = self.inferer.model.describe()
            kept = ("sha256", "network", "classes", "mpp", "tile_px", "halo_px", "threshold", "min_area_um2")
            provenance["model"] = {name: described[name] for name in kept}
            provenance["model"]["rules"] = {name: asdict(rule) for name, rule in self.inferer.model.all_rules.items()}
            provenance["model"]["accuracy"] = _accuracy(self.inferer.model.provenance)
            provenance["settings"] |= {
                "mixed_precision": self.inferer.mixed_precision,
                "runtime": self.inferer.runtime,
                "shortcuts": described["shortcuts"],
                "tracts_first": self.inferer.takes_shortcuts,
            }
        return provenance


def _stored(folder: ResultFolder, outlines_key: str) -> tuple[Findings, dict[str, Any]] | None:
    """The folder's findings, if they are whole and have the wanted outlines."""
    stored = undamaged_findings(folder)
    return stored if stored and stored[1].get("outlines_key") == outlines_key else None


def _accuracy(model_provenance: Mapping[str, Any]) -> dict[str, Any] | None:
    """The figures of a model, or of its ancestor, on patients that it was not trained on."""
    own, inherited = (model_provenance.get(key) for key in ("cross_validation", "ancestor_cross_validation"))
    if not (scores := own or inherited):
        return None
    wanted = {
        key: value for key, value in scores.items() if key.startswith(("patients", "bile_duct_", "portal_tract_"))
    }
    return {"of_ancestor": not own, "scores": wanted}


def _describe(slide: Slide, identity: str) -> dict[str, Any]:
    sizes = {name: getattr(slide, name) for name in ("width", "height", "mpp", "mpp_source", "origin", "backend")}
    return {"name": slide.path.name, "fingerprint": identity, **sizes}
