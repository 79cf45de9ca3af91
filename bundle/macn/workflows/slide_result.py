"""From one slide to its result files."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import macn
from macn.analysis.appearance import UNFAMILIAR_DISTANCE, unfamiliarity
from macn.analysis.ducts import COLUMNS, measure_duct
from macn.annotations import Shape, write_asap, write_geojson, write_nifti
from macn.errors import ConfigError, did_you_mean
from macn.files import exclusive, write_csv
from macn.inference import SlideInferer, find_objects
from macn.results import ResultFolder
from macn.results.folder import Writer
from macn.slides import Slide, find_tissue, write_mask

EXTRA_FORMATS = {"asap": "ducts.xml", "nifti": "mask.nii.gz"}
UNFAMILIAR = (
    "This slide looks unlike the model's training tissue, so ducts may be missed. Check the outlines, "
    "and fine-tune on a few labelled ducts from such slides."
)


class SlideSegmenter:
    """Writes a slide's result, unless it is already there; an interrupted slide goes on from its last tile.

    Args:
        formats: `asap` or `nifti`, to write beside the usual files.
    """

    def __init__(self, inferer: SlideInferer, formats: Sequence[str] = ()) -> None:
        for name in set(formats) - EXTRA_FORMATS.keys():
            raise ConfigError(f"formats: there is no '{name}'. {did_you_mean(name, EXTRA_FORMATS)}")
        self.inferer, self.model, self.formats = inferer, inferer.model, sorted(set(formats))

    def __call__(self, slide: Slide, fingerprint: str, folder: ResultFolder) -> bool:
        """Return whether there was anything to do."""
        provenance = self._provenance()
        key = hashlib.sha256(json.dumps([provenance, slide.mpp, fingerprint]).encode()).hexdigest()[:16]
        with exclusive(folder.path):
            folder.claim(fingerprint)
            if unfinished := not folder.is_finished(key):
                self._segment(slide, folder, {"key": key, "slide": _describe(slide, fingerprint), **provenance})
            folder.drop_journals()
        return unfinished

    def _segment(self, slide: Slide, folder: ResultFolder, summary: dict[str, Any]) -> None:
        model, tissue = self.model, find_tissue(slide)
        probabilities = self.inferer(slide, tissue, journal=folder.journal(summary["key"]))
        found, *others = (find_objects(probabilities, model, plane) for plane in range(len(model.classes)))
        probabilities.close()
        ducts = [replace(measure_duct(duct, slide.mpp), name=str(i)) for i, duct in enumerate(found, 1)]

        distance = unfamiliarity(model.appearance, slide, tissue)
        notices = [*model.notices, *([UNFAMILIAR] if (distance or 0) > UNFAMILIAR_DISTANCE else [])]
        if tissue.is_empty:
            notices.append("No tissue was found on this slide.")
        measurements = {
            "tissue_mm2": round(tissue.area * slide.mpp**2 / 1e6, 3),
            "ducts": len(ducts),
            "duct_area_um2": round(sum(duct.measurements["area_um2"] for duct in ducts), 1),
        }
        folder.publish(
            self._writers(slide, ducts, [shape for shapes in others for shape in shapes]),
            {
                "measurements": measurements,
                "notices": notices,
                "unfamiliarity": distance,
                **summary,
                "finished": datetime.now(UTC).isoformat(timespec="seconds"),
            },
        )

    def _writers(self, slide: Slide, ducts: list[Shape], others: list[Shape]) -> dict[str, Writer]:
        raster = (*self.inferer.size_px(slide), self.model.mpp / slide.mpp, self.model.mpp)
        writers: dict[str, Writer] = {
            "mask.tiff": lambda path: write_mask(path, [(1, duct.geometry) for duct in ducts], *raster),
            "ducts.geojson": lambda path: write_geojson(path, ducts, slide.origin),
            "ducts.csv": lambda path: write_csv(path, COLUMNS, [{"id": d.name, **d.measurements} for d in ducts]),
        }
        if len(self.model.classes) > 1:
            writers["structures.geojson"] = lambda path: write_geojson(path, others, slide.origin)
        if "asap" in self.formats:
            writers[EXTRA_FORMATS["asap"]] = lambda path: write_asap(path, [*ducts, *others])
        if "nifti" in self.formats:
            writers[EXTRA_FORMATS["nifti"]] = lambda path: write_nifti(path, ducts, *raster)
        return writers

    def _provenance(self) -> dict[str, Any]:
        """Everything but the slide that a result depends on."""
        described = self.model.describe()
        kept = ("sha256", "network", "classes", "mpp", "tile_px", "halo_px", "threshold", "min_area_um2")
        return {
            "model": {name: described[name] for name in kept},
            "settings": {"mixed_precision": self.inferer.mixed_precision, "formats": self.formats},
            "macn_version": macn.__version__,
        }


def _describe(slide: Slide, fingerprint: str) -> dict[str, Any]:
    sizes = {name: getattr(slide, name) for name in ("width", "height", "mpp", "mpp_source", "origin", "backend")}
    return {"name": slide.path.name, "fingerprint": fingerprint, **sizes}
