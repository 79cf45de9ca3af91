"""The best model and the last state of a training run, and resuming from them."""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

import macn
from macn import distributed
from macn.analysis.appearance import describe_tissue
from macn.data import Split, data_fingerprint
from macn.engine.evaluation import PooledScores, flat_scores
from macn.engine.hard_negatives import HardNegatives
from macn.engine.optimization import WeightAverage
from macn.errors import ConfigError, ModelError, OutputError
from macn.networks import Model, save_model
from macn.networks.model_file import load_tensors, save_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 1
# These may differ when a run is resumed. None of them goes into the model file, as paths can name patients.
_FREE = {"epochs", "workers", "device", "manifest", "output_dir", "dataset_dir", "bundle_root", "initial_model"}
_FREE |= {"run_name", "experiment", "val_interval", "shortcuts"}


class Checkpoints:
    """After each epoch writes `last.pt`, and `model.pt` if validation is at its best so far.

    A folder that holds a run is resumed if the settings and data are the same, and refused if they aren't.
    """

    def __init__(
        self,
        output_dir: str | Path,
        model: Model,
        average: WeightAverage,
        hard_negatives: HardNegatives,
        scores: PooledScores,
        split: Split,
        settings: Mapping[str, Any],
    ) -> None:
        self.folder = Path(str(output_dir))
        self.model_path, self.last_path = self.folder / "model.pt", self.folder / "last.pt"
        self.average, self.scores, self.validated = average, scores, bool(split.validation)
        self.hard_negatives = hard_negatives
        self.model = replace(model, appearance=describe_tissue([(c.slide, c.tissue) for c in split.train], 300))
        self.identity = {
            **{key: value for key, value in settings.items() if key not in _FREE},
            **{f"network.{key}": value for key, value in model.network.arguments.items()},
            "network": type(model.network).__name__,
            "data": data_fingerprint([*split.train, *split.validation]),
            "initial_model_sha256": model.provenance.get("initial_model_sha256"),
        }
        self.best: dict[str, Any] = {"iou": -1.0}

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, self._resume)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._check_loss)
        if distributed.rank() == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _resume(self, trainer: Any) -> None:
        if not self.last_path.exists():
            if self.model_path.exists():
                raise OutputError(f"{self.model_path}: exists, and training would replace it. Choose another folder.")
            return
        saved = load_tensors(self.last_path, FORMAT_VERSION)
        was = saved["identity"]
        if changed := [f"{k} was {was[k]}, is {v}" for k, v in self.identity.items() if was.get(k, v) != v]:
            raise ConfigError(
                f"{self.folder}: holds a run with other settings ({'; '.join(changed)}). "
                "Choose another folder, or go back to those settings to resume it."
            )
        self.average.trained.load_state_dict(saved["trained"])
        self.average.network.load_state_dict(saved["averaged"])
        trainer.optimizer.load_state_dict(saved["optimizer"])
        self.hard_negatives.places = saved["hard_negatives"]
        if trainer.scaler and saved["scaler"]:
            trainer.scaler.load_state_dict(saved["scaler"])
        trainer.state.epoch, trainer.state.iteration, self.best = saved["epoch"], saved["iteration"], saved["best"]
        log.info("Resuming after epoch %d of %d.", saved["epoch"], trainer.state.max_epochs)
        if distributed.rank() == 0 and self.best.get("epoch") == saved["epoch"] and not self._best_is_saved():
            self._save_best()

    def _check_loss(self, trainer: Any) -> None:
        if not trainer.scaler and not math.isfinite(trainer.state.output["loss"].item()):
            raise ModelError(f"The loss is not a number at step {trainer.state.iteration}. Lower `learning_rate`.")

    def _save(self, trainer: Any) -> None:
        epoch, result = trainer.state.epoch, self.scores.result
        if not self.validated:
            self.best = {"iou": -1.0, "epoch": epoch, "steps": trainer.state.iteration, "validation": {}}
        elif result and (iou := result["pixel"]["iou"] or 0) >= self.best["iou"]:
            self.best = {
                "iou": iou,
                "epoch": epoch,
                "steps": trainer.state.iteration,
                "validation": flat_scores(result),
            }
        # The checkpoint goes first: from it, a resumed run can write the model that a crash kept from being written.
        state = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "epoch": epoch,
            "iteration": trainer.state.iteration,
            "best": self.best,
            "trained": self.average.trained.state_dict(),
            "averaged": self.average.network.state_dict(),
            "optimizer": trainer.optimizer.state_dict(),
            "hard_negatives": self.hard_negatives.places,
            "scaler": trainer.scaler.state_dict() if trainer.scaler else None,
        }
        save_tensors(state, self.last_path)
        if self.best.get("epoch") == epoch:
            self._save_best()

    def _best_is_saved(self) -> bool:
        saved = load_tensors(self.model_path, FORMAT_VERSION)["provenance"] if self.model_path.exists() else {}
        return saved.get("epoch") == self.best["epoch"]

    def _save_best(self) -> None:
        # Through JSON, as pickle's bytes depend on which equal strings are one object, and that changes on resuming.
        chosen = json.loads(json.dumps({key: self.best[key] for key in ("epoch", "steps", "validation")}))
        provenance = {**self.model.provenance, "macn_version": macn.__version__, "settings": self.identity, **chosen}
        threshold = self.best["validation"].get("threshold", self.model.threshold)
        save_model(replace(self.model, threshold=threshold, provenance=provenance), self.model_path)
