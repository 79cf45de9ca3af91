"""Recording a training run in MLflow."""

import logging
import re
import shlex
import socket
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from filelock import FileLock, Timeout
from ignite.engine import Engine, Events
from matplotlib.figure import Figure
from mlflow import MlflowClient
from mlflow.entities import Param

from macn import distributed
from macn.data import PairDataset, PointSampler, Split
from macn.engine.checkpoints import Checkpoints
from macn.figures.pairs import draw_pairs
from macn.networks import Model, load_model
from macn.scoring.cases import flat_scores
from macn.tracking import store

log = logging.getLogger(__name__)

_MAX_PARAMETER_LENGTH = 6000
_STEPS_A_POINT = 25
_PATHS = {"manifest", "dataset_dir", "output_dir", "initial_model"}


class Tracking:
    """One MLflow run for each start of training: parameters, split, scores, examples and the chosen model."""

    def __init__(
        self,
        checkpoints: Checkpoints,
        split: Split,
        settings: Mapping[str, Any],
        experiment: str,
        run_name: str | None,
    ) -> None:
        self.checkpoints, self.split, self.settings = checkpoints, split, settings
        self.experiment, self.run_name = experiment, str(run_name or checkpoints.folder.resolve().name)
        self.run_id: str | None = None
        self._latest_losses: list[float] = []

    def attach(self, trainer: Engine) -> None:
        if distributed.rank() == 0:
            trainer.add_event_handler(Events.STARTED, self._start)
            trainer.add_event_handler(Events.ITERATION_COMPLETED, self._step)
            trainer.add_event_handler(Events.EPOCH_COMPLETED, self._epoch)

    def _start(self, trainer: Engine) -> None:
        model = self.checkpoints.average.model
        parameters = {
            **self.settings,
            **self.checkpoints.identity,
            **{key: getattr(model, key) for key in ("classes", "mpp", "patch_px", "tile_px", "halo_px")},
            "parameters": model.parameter_count,
            "processes": distributed.world_size(),
            "split": self.split.method,
        }
        tags = {
            "host": store.shown(socket.gethostname()),
            "output_dir": store.shown(self.checkpoints.folder.resolve()),
            "first_epoch": str(trainer.state.epoch + 1),
        }
        with store.connect() as client:
            experiment = store.experiment_id(client, self.experiment)
            _close_dead_runs(client, experiment, tags["output_dir"])
            self.run_id = client.create_run(experiment, tags=tags, run_name=self.run_name).info.run_id
            client.log_batch(
                self.run_id,
                params=[_parameter(key, value) for key, value in parameters.items()],
            )
            if store.takes_patient_data():
                client.log_dict(self.run_id, self.split.describe(), "split.json")
        log.info("To follow the run: mlflow ui --backend-store-uri %s", shlex.quote(store.tracking_uri()))

    def _step(self, trainer: Any) -> None:
        self._latest_losses.append(trainer.state.output["loss"].item())
        if trainer.state.iteration % _STEPS_A_POINT == 0:
            with store.connect() as client:
                store.log_metrics(
                    client, self.run_id, {"recent_loss": fmean(self._latest_losses)}, trainer.state.iteration
                )
            self._latest_losses = []

    def _epoch(self, trainer: Engine) -> None:
        values = {"loss": trainer.state.metrics["loss"]}
        result = self.checkpoints.best.scores.result
        if result and self.split.validation:
            values.update({f"val_{name}": value for name, value in flat_scores(result).items()})
        with store.connect() as client:
            store.log_metrics(client, self.run_id, values, trainer.state.iteration)

    def finish(self) -> None:
        path = self.checkpoints.model_path
        model = load_model(path)
        with store.connect() as client:
            best = {f"best_{name}": value for name, value in model.provenance["validation"].items()}
            store.log_metrics(client, self.run_id, best, model.provenance["steps"])
            if store.takes_patient_data():
                client.log_figure(self.run_id, self._examples(model), "examples.png")
            client.log_artifact(self.run_id, str(path), "model")
            client.set_tag(self.run_id, "model_sha256", model.sha256)
            client.set_terminated(self.run_id)
        if objection := model.provenance.get("fine_tuning", {}).get("objection"):
            log.warning("Fine-tuning gave no better model: %s. %s is the starting model.", objection, path)
        else:
            log.info("Wrote %s (epoch %d).", path, model.provenance["epoch"])

    def _examples(self, model: Model) -> Figure:
        sampler = PointSampler(self.split.validation or self.split.train, objects=0.8, surroundings=0.15, tissue=0.05)
        pairs = PairDataset(sampler, model.mpp, model.patch_px, classes=[model.main_class])
        return draw_pairs([pairs[index] for index in range(6)], model)

    def fail(self, error: BaseException) -> None:
        if self.run_id:
            with store.connect() as client:
                client.set_terminated(self.run_id, "FAILED" if isinstance(error, Exception) else "KILLED")


def _parameter(key: str, value: Any) -> Param:
    may_be_a_path = key in _PATHS or re.search(r"[/\\]", str(value))
    return Param(key, (store.shown(value) if may_be_a_path else str(value))[:_MAX_PARAMETER_LENGTH])


def _close_dead_runs(client: MlflowClient, experiment: str, own_folder: str) -> None:
    """A killed process can't end its run. A living one holds its folder's lock."""
    for run in client.search_runs([experiment], "attributes.status = 'RUNNING'"):
        folder = run.data.tags.get("output_dir")
        # A server that was given no paths can't say where to look for the lock.
        is_here = run.data.tags.get("host") == socket.gethostname()
        if folder == own_folder or (folder and is_here and not _is_held(Path(folder))):
            client.set_terminated(run.info.run_id, "KILLED")


def _is_held(folder: Path) -> bool:
    try:
        if folder.exists():
            with FileLock(folder / ".lock", blocking=False):
                pass
    except Timeout, OSError:
        return True
    return False
