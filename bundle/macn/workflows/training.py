"""Training a model."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from monai.engines import SupervisedTrainer

from macn.engine import Tracking, distributed
from macn.errors import ConfigError, MacnError
from macn.files import exclusive
from macn.workflows import bundle

_FIXED_BY_INITIAL_MODEL = {"encoder", "pretrained", "frozen_norm", "classes", "network_def"}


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


def fit(trainer: SupervisedTrainer, tracking: Tracking) -> Path:
    """Run the trainer while holding its folder, and end its MLflow run however it ends."""
    if distributed.rank() > 0:
        trainer.run()
        return tracking.checkpoints.model_path
    with exclusive(tracking.checkpoints.folder):
        try:
            trainer.run()
            tracking.finish()
        except BaseException as error:
            # On a full disk this fails too; the next run then closes this one.
            with suppress(MacnError):
                tracking.fail(error)
            raise
    return tracking.checkpoints.model_path
