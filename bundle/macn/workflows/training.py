"""Training a model."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from monai.engines import SupervisedTrainer

from macn import distributed
from macn.classes import ClassRule
from macn.data import Split
from macn.engine import Tracking
from macn.errors import ConfigError, MacnError
from macn.files import CONFIGS, exclusive
from macn.networks import Model, Shortcuts, load_model, save_model
from macn.networks.weights import keep_for_descendants
from macn.workflows import bundle
from macn.workflows.models import open_model
from macn.workflows.shortcuts import NAMES, check_shortcuts, why_not_checkable

log = logging.getLogger(__name__)

_FIXED_BY_INITIAL_MODEL = {"encoder", "encoder_weights", "pretrained", "frozen_norm", "classes", "network_def"}
_FIXED_BY_INITIAL_MODEL |= {"adapter_rank"}
_FIXED_BY_INITIAL_MODEL |= {"tracts_first", "tract_encoder", "tract_encoder_weights", "tract_mpp", "tract_network_def"}
_FIXED_BY_INITIAL_MODEL |= {"tract_patch_px"}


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
    files = [CONFIGS / "train.yaml"]
    files += [file for name in ([preset] if isinstance(preset, str) else preset) for file in bundle.overlay(name)]
    if initial_model is not None:
        if fixed := [key for key in settings if key.split("#")[0] in _FIXED_BY_INITIAL_MODEL]:
            raise ConfigError(f"{fixed[0]}: comes from the model that is fine-tuned. Leave it out, or train anew.")
        files.append(CONFIGS / "finetune.yaml")
        settings["initial_model"] = Path(initial_model)
    if distributed.launched():
        files.append(CONFIGS / "multi_gpu_train.yaml")
    source = Path(manifest) if isinstance(manifest, str) else manifest
    return bundle.run(files, {**settings, "manifest": source, "output_dir": Path(out)})


def open_initial_model(name: str | Path | None) -> Model:
    """The model to fine-tune, with its frozen weights kept where its descendants will find them."""
    model = open_model(name)
    for weights in model.frozen_weights:
        keep_for_descendants(weights)
    return model


def inherited_first_stage(initial: Model, rules: Mapping[str, ClassRule]) -> Model | None:
    """A first stage that outlines nothing was checked for its own model alone, and is not passed on."""
    first = initial.first_stage
    return first.with_rules(rules) if first and first.rules else None


def inherited_shortcuts(initial: Model) -> list[str]:
    return [name for name in NAMES if name in initial.shortcuts.checks]


class ShortcutCheck:
    """Training's last step, which writes into the model file the shortcuts that pass."""

    def __init__(self, names: Sequence[str], split: Split, device: Any) -> None:
        for name in set(names) - set(NAMES):
            raise ConfigError(f"shortcuts: there is no '{name}'. Give any of {', '.join(NAMES)}.")
        self.names, self.split, self.device = names, split, device

    def __call__(self, path: Path) -> None:
        model = load_model(path)
        if set(inherited_shortcuts(model)) == set(self.names):
            return
        if reason := why_not_checkable(model, self.split):
            log.info("The model takes no shortcuts, as %s.", reason)
            passed = Shortcuts(checks={name: {"used": False, "tried": []} for name in self.names})
        else:
            passed = check_shortcuts(model, self.names, self.split, self.device)
        save_model(replace(model, shortcuts=passed), path)


def fit(trainer: SupervisedTrainer, tracking: Tracking, shortcuts: ShortcutCheck) -> Path:
    """Run the trainer while holding its folder, and end its MLflow run however it ends."""
    if distributed.rank() > 0:
        trainer.run()
        distributed.barrier()
        return tracking.checkpoints.model_path
    with exclusive(tracking.checkpoints.folder):
        try:
            trainer.run()
            shortcuts(tracking.checkpoints.model_path)
            tracking.finish()
            distributed.barrier()  # The others return only when the model is written.
        except BaseException as error:
            # On a full disk this fails too; the next run then closes this one.
            with suppress(MacnError):
                tracking.fail(error)
            raise
    return tracking.checkpoints.model_path
