"""The MACN app for MONAI Label."""

import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from monailabel.interfaces.app import MONAILabelApp

import macn
from macn.annotations import Annotations, asap_xml
from macn.errors import ConfigError
from macn.results.books import MODELS
from macn.serving.label.datastore import SlideStore
from macn.serving.orphans import end_with_parent
from macn.workflows.labelling import ServedModel
from macn.workflows.regions import least_sure, segment_region

log = logging.getLogger("macn.serving")

MODEL, STRATEGY = "macn", "least_sure"
_TRAINING = {"epochs": 2, "steps_per_epoch": 200}
_SLIDES_TRIED, _PLACES_TRIED = 8, 64


class MacnApp(MONAILabelApp):
    """MONAI Label's own tiling knows no scale and cuts objects at seams, so its tasks are replaced by MACN's."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, Any]) -> None:
        self.served = ServedModel(conf["model"], Path(conf["work"]) / MODELS)
        classes = list(self.served.first.all_rules)
        self.store = SlideStore(Path(studies), Path(conf["work"]), Path(conf["uploads"]), conf["mpp"], classes)
        super().__init__(app_dir, studies, conf, "MACN", "Bile ducts in liver slides", macn.__version__)

    def init_datastore(self) -> SlideStore:
        return self.store

    def start(self) -> None:
        """Load the slide list and the model now, so that a fault in either ends the command."""
        log.info("%d slides.", len(self.store.slides()))
        self.store.take_in_first_release()
        for notice in self.served.inferer().model.notices:
            log.warning(notice)

    def info(self) -> dict[str, Any]:
        model = self.served.inferer().model
        description = " ".join([f"MACN {str(model.sha256)[:12]} at {model.mpp} µm/px.", *model.notices])
        task = {"type": "segmentation", "dimension": 2, "pathology": True, "description": description}
        return super().info() | {
            "labels": list(model.all_rules),
            "models": {MODEL: task | {"labels": list(model.all_rules), "config": {}, "sha256": model.sha256}},
            "trainers": {MODEL: {"description": "Fine-tune on the submitted labels.", "config": _TRAINING}},
            "strategies": {STRATEGY: {"description": "The unlabelled place where the model is least sure."}},
            "train_stats": {MODEL: self.served.last_training()},
        }

    def infer_wsi(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        _check_name(request["model"], MODEL)
        if request["level"] != 0 or request["output"] == "dsa":
            raise ConfigError("Ask for level 0, with output=asap or output=json.")
        slide = self.store.open(request["image"])
        (x, y), (width, height) = _pair(request, "location"), _pair(request, "size")
        # QuPath counts from the corner of the scanned area.
        x, y = x + slide.origin[0], y + slide.origin[1]
        region = shapely.box(x, y, x + width, y + height) if width and height else None
        inferer = self.served.inferer()
        shapes = Annotations(segment_region(inferer, slide, region)).shifted(-slide.origin[0], -slide.origin[1]).shapes
        if request["output"] != "asap":
            listed = [{"label": s.label, "geometry": s.geometry.__geo_interface__, **s.measurements} for s in shapes]
            return {"params": {"annotations": listed, "notices": inferer.model.notices}}
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".xml", delete=False) as file:
            file.write(asap_xml(shapes, inferer.model.notices))
        return {"file": file.name}

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        """MONAI Label calls this in a process of its own."""
        end_with_parent()
        _check_name(request["model"], MODEL)
        logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)
        logging.getLogger("macn").setLevel(logging.INFO)
        schedule = {key: request.get(key, default) for key, default in _TRAINING.items()}
        if not all(isinstance(value, int) for value in schedule.values()):
            raise ConfigError(f"{schedule}: give whole numbers.")
        return self.served.fine_tune(self.store.write_manifest(), **schedule)

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        _check_name(request["strategy"], STRATEGY)
        names = [request["image"]] if request.get("image") else self.store.least_labelled()[:_SLIDES_TRIED]
        side, offers = max(_pair({"patch_size": (1024, 1024), **request}, "patch_size")), []
        for name in names:
            slide = self.store.open(name)
            labelled = self.store.labelled_area(name)
            if found := least_sure(self.served.inferer(), slide, labelled, side, _PLACES_TRIED // len(names)):
                left, top = np.minimum(found[1].bounds[:2], np.maximum([slide.width - side, slide.height - side], 0))
                box = [round(left - slide.origin[0]), round(top - slide.origin[1]), side, side]
                offers.append({"id": name, "path": str(slide.path), "bbox": box, "uncertainty": found[0]})
        if not offers:
            raise ConfigError(f"All tissue of {', '.join(names)} is labelled. Open another slide.")
        return max(offers, key=lambda offer: offer["uncertainty"])


def _check_name(given: str, known: str) -> None:
    if given != known:
        raise ConfigError(f"There is no '{given}' on this server. Ask for '{known}'.")


def _pair(request: dict[str, Any], key: str) -> tuple[int, int]:
    match request[key]:
        case [int(first), int(second)] if key == "location" or min(first, second) >= 0:
            return first, second
    raise ConfigError(f"{key}: {request[key]!r} can't be used. Give two whole numbers of level-0 pixels.")
