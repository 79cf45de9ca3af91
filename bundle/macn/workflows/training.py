"""Training a model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.engines import SupervisedTrainer

from macn import distributed
from macn.data import Split
from macn.engine import Tracking
from macn.engine.shortcuts import NAMES, can_be_checked, check_shortcuts
from macn.errors import ConfigError, MacnError, did_you_mean
from macn.files import exclusive
from macn.networks import Model, Shortcuts, load_model, save_model
from macn.workflows import bundle

log = logging.getLogger(__name__)

_FIXED_BY_INITIAL_MODEL = {"encoder", "pretrained", "frozen_norm", "classes", "network_def"}
_SHARED_WITH_SCREEN = ("label_map", "validation_share", "validation_mm2", "pretrained", "seed", "workers")
_SCREEN_STEPS = 1350


def train(
    manifest: str | Path | Sequence[Mapping[str, Any]],
    out: str | Path,
    preset: str | Sequence[str] = "fast",
    initial_model: str | Path | None = None,
    **settings: Any,
) -> Path:
    """Train on a manifest's training rows, or resume the run in `out`, and return the path of the model.

    Args:
        preset: `fast`, `paper`, or overlays on the paper's config, applied in order.
        initial_model: a model to fine-tune. Its network, classes and scale are kept.
        settings: keys of configs/train.yaml.
    """
    files = [bundle.CONFIGS / "train.yaml"]
    files += [file for name in ([preset] if isinstance(preset, str) else preset) for file in bundle.overlay(name)]
    if initial_model is not None:
        if fixed := [key for key in settings if key.split("#")[0] in _FIXED_BY_INITIAL_MODEL]:
            raise ConfigError(f"{fixed[0]}: comes from the model that is fine-tuned. Leave it out, or train anew.")
        files.append(bundle.CONFIGS / "finetune.yaml")
        settings["initial_model"] = Path(initial_model)
    if distributed.launched():
        files.append(bundle.CONFIGS / "multi_gpu_train.yaml")
    source = Path(manifest) if isinstance(manifest, str) else manifest
    return bundle.run(files, {**settings, "manifest": source, "output_dir": Path(out)})


class ShortcutCheck:
    """Training's last step, which writes into the model file the shortcuts that pass.

    Args:
        manifest, settings: of the training. A screen is the `fast` preset trained on the same data and split.
    """

    def __init__(
        self, names: Sequence[str], split: Split, manifest: Any, settings: Mapping[str, Any], device: Any
    ) -> None:
        for name in set(names) - set(NAMES):
            raise ConfigError(f"shortcuts: there is no '{name}'. {did_you_mean(name, NAMES)}")
        self.names, self.split, self.manifest, self.settings, self.device = names, split, manifest, settings, device

    def __call__(self, path: Path) -> None:
        distributed.gather([])  # The first process has now written the model.
        model, first = load_model(path), distributed.rank() == 0
        if model.shortcuts.checks.keys() == set(self.names):
            return
        checkable = can_be_checked(model)
        screen = self._train_screen(model, path.parent) if checkable and "screen" in self.names else None
        distributed.gather([])  # All have read it.
        if not first:
            return
        if checkable:
            passed = check_shortcuts(model, self.names, self.split, screen, self.device)
        else:
            log.info("Validation found too little to check shortcuts on, so the model takes none.")
            passed = Shortcuts(checks={name: {"used": False, "tried": []} for name in self.names})
        save_model(replace(model, shortcuts=passed), path)

    def _train_screen(self, model: Model, folder: Path) -> Model:
        log.info("Training a compact model to screen slides with.")
        shared = {key: self.settings[key] for key in _SHARED_WITH_SCREEN if key in self.settings}
        # A short training doesn't get a long one appended.
        steps = min(_SCREEN_STEPS, self.settings["steps_per_epoch"] * self.settings["epochs"])
        own: dict[str, Any] = {
            "epochs": 1,
            "steps_per_epoch": steps,
            "experiment": "MACN screens",
            "run_name": folder.name,
        }
        own |= {"classes": model.classes, "cases#required_classes": model.classes[:1], "shortcuts": []}
        return load_model(train(self.manifest, folder / f"screen-{steps}", "fast", device=self.device, **shared, **own))


def fit(trainer: SupervisedTrainer, tracking: Tracking, shortcuts: ShortcutCheck) -> Path:
    """Run the trainer while holding its folder, and end its MLflow run however it ends."""
    if distributed.rank() > 0:
        trainer.run()
        shortcuts(tracking.checkpoints.model_path)
        return tracking.checkpoints.model_path
    with exclusive(tracking.checkpoints.folder):
        try:
            trainer.run()
            shortcuts(tracking.checkpoints.model_path)
            tracking.finish()
        except BaseException as error:
            # On a full disk this fails too; the next run then closes this one.
            with suppress(MacnError):
                tracking.fail(error)
            raise
    return tracking.checkpoints.model_path
