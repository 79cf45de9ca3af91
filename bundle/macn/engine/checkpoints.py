"""The best model and the last state of a training run, and resuming from them."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events

from macn import distributed
from macn.data import Split, data_fingerprint, labels_fingerprint
from macn.engine.best_model import BestModel
from macn.engine.hard_negatives import HardNegatives
from macn.engine.migrations import migrated_checkpoint
from macn.engine.optimization import WeightAverage
from macn.errors import ConfigError, ModelError, OutputError
from macn.model import FORMAT_VERSION as MODEL_FORMAT_VERSION
from macn.networks import Model, save_model
from macn.networks.model_file import load_tensors, save_tensors

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
# These may differ when a run is resumed. None of them goes into the model file, as paths can name patients.
_MAY_DIFFER = {"epochs", "workers", "device", "manifest", "output_dir", "dataset_dir", "bundle_root", "initial_model"}
_MAY_DIFFER |= {"run_name", "experiment", "val_interval", "shortcuts", "encoder_weights", "tract_encoder_weights"}
# So may these, which change no weight.
_SEARCHED = {"thresholds", "confidences", "tube_bonuses"}


class Checkpoints:
    """After each epoch writes `last.pt`, and `model.pt` if validation is at its best so far.

    A folder that holds a run is resumed if the settings and data are the same, and refused if they aren't.
    """

    def __init__(
        self,
        output_dir: str | Path,
        best: BestModel,
        average: WeightAverage,
        hard_negatives: HardNegatives,
        split: Split,
        settings: Mapping[str, Any],
    ) -> None:
        self.folder = Path(str(output_dir))
        self.model_path, self.last_path = self.folder / "model.pt", self.folder / "last.pt"
        self.best, self.average, self.hard_negatives = best, average, hard_negatives
        self.identity = _identity(average.model, split, settings)

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.STARTED, self._resume)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._check_loss)
        if distributed.rank() == 0:
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save)

    def _resume(self, trainer: Any) -> None:
        if not self.last_path.exists():
            if self.model_path.exists():
                raise OutputError(f"{self.model_path}: exists, and training would replace it. Choose another folder.")
            self.best.score_parent()
            return
        saved = migrated_checkpoint(load_tensors(self.last_path, FORMAT_VERSION))
        if changed := _differences(saved["identity"], self.identity):
            raise ConfigError(
                f"{self.folder}: holds a run with other settings ({'; '.join(changed)}). "
                "Choose another folder, or go back to those settings to resume it."
            )
        for key, networks in (("trained", self.average.trained), ("averaged", self.average.averaged)):
            for stage, network in networks.items():
                network.load_learned_state(saved[key][stage])
        trainer.optimizer.load_state_dict(saved["optimizer"])
        self.hard_negatives.places = saved["hard_negatives"]
        if trainer.scaler and saved["scaler"]:
            trainer.scaler.load_state_dict(saved["scaler"])
        self.best.load_state_dict(saved["best"])
        trainer.state.epoch, trainer.state.iteration = saved["epoch"], saved["iteration"]
        log.info("Resuming after epoch %d of %d.", saved["epoch"], trainer.state.max_epochs)
        if distributed.rank() == 0 and not self._best_is_saved():
            self._save_best(saved["epoch"])

    def _check_loss(self, trainer: Any) -> None:
        if not trainer.scaler and not math.isfinite(trainer.state.output["loss"].item()):
            raise ModelError(f"The loss is not a number at step {trainer.state.iteration}. Lower `learning_rate`.")

    def _save(self, trainer: Any) -> None:
        self.best.consider(trainer.state.epoch, trainer.state.iteration)
        # The checkpoint goes first: from it, a resumed run can write the model that a crash kept from being written.
        state = {
            "format_version": FORMAT_VERSION,
            "identity": self.identity,
            "epoch": trainer.state.epoch,
            "iteration": trainer.state.iteration,
            "best": self.best.state_dict(),
            "trained": {stage: network.learned_state() for stage, network in self.average.trained.items()},
            "averaged": {stage: network.learned_state() for stage, network in self.average.averaged.items()},
            "optimizer": trainer.optimizer.state_dict(),
            "hard_negatives": self.hard_negatives.places,
            "scaler": trainer.scaler.state_dict() if trainer.scaler else None,
        }
        save_tensors(state, self.last_path)
        self._save_best(trainer.state.epoch)

    def _best_is_saved(self) -> bool:
        if not self.model_path.exists() or self.best.best is None or self.best.keeps_parent:
            return False
        saved = load_tensors(self.model_path, MODEL_FORMAT_VERSION)["provenance"]
        # A cross-validation takes the values to search from the model.
        has_own_search = all(saved.get("settings", {}).get(key, []) == self.identity[key] for key in _SEARCHED)
        return saved.get("epoch") == self.best.best.epoch and (has_own_search or bool(self.best.validation))

    def _save_best(self, epoch: int) -> None:
        """The weights of an earlier epoch are gone, but the parent's are always at hand."""
        if self.best.best and self.best.best.epoch in (0, epoch):
            save_model(self.best.model(self.identity), self.model_path)


def _identity(model: Model, split: Split, settings: Mapping[str, Any]) -> dict[str, Any]:
    """All that the weights depend on."""
    cases = [*split.train, *split.validation]
    identity = {key: value for key, value in settings.items() if key not in _MAY_DIFFER}
    for prefix, stage in zip(("", "tract_"), model.stages, strict=False):
        identity |= {f"{prefix}network.{key}": value for key, value in stage.network.arguments.items()}
        identity |= {f"{prefix}{key}": getattr(stage, key) for key in ("classes", "mpp", "patch_px")}
    return identity | {
        "network": type(model.network).__name__,
        "stages": len(model.stages),
        "data": data_fingerprint(cases),
        "labels": labels_fingerprint(cases),
        "initial_model_sha256": model.provenance.get("initial_model_sha256"),
    }


def _differences(was: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    """A setting that is newer than the checkpoint is no difference. An override that is new or gone is one."""
    shared = [key for key in now if key in was and key not in {*_SEARCHED, "overrides"}]
    pairs = {key: (was[key], now[key]) for key in shared}
    if "overrides" in was:
        for key in {**was["overrides"], **now["overrides"]}:
            pairs[key] = was["overrides"].get(key, "the default"), now["overrides"].get(key, "the default")
    return [f"{key} was {before}, is {after}" for key, (before, after) in pairs.items() if before != after]
