"""Finished runs in MLflow: their scores, their models, and the registry."""

import json
import logging
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Run
from mlflow.exceptions import MlflowException

from macn.errors import ConfigError, ModelError, OutputError, did_you_mean
from macn.model import Model
from macn.scoring.cases import flat_scores
from macn.tracking import store
from macn.tracking.migrations import migrated_evaluation

log = logging.getLogger(__name__)

_TRAINED_ELSEWHERE = "MACN models from elsewhere"
_NOT_OF_THE_METHOD = {"seed", "output_dir", "workers", "manifest"}


@dataclass(frozen=True)
class ScoredRun:
    """`evaluations` are the run's scores on each data set, the latest last."""

    id: str
    name: str
    parameters: dict[str, str]
    evaluations: list[dict[str, Any]]

    @property
    def method(self) -> tuple[Any, ...]:
        """Equal for runs that differ only in their seed."""
        return self.name, *sorted(item for item in self.parameters.items() if item[0] not in _NOT_OF_THE_METHOD)


def record_evaluation(result: dict[str, Any], source: dict[str, Any], name: str, load: Callable[[], Model]) -> None:
    """Add scores to the runs that trained the model. A model that was trained elsewhere gets a run called `name`.

    Args:
        source: says how to load the scored cases again.
        load: gives the model, if the store turns out to need a copy.
    """
    recorded = {**_without_names(result), "source": {**source, "manifest": store.shown(source["manifest"])}}
    with store.connect() as client:
        runs = _search(client, None, f"tags.model_sha256 = '{result['model_sha256']}'")
        for run_id in [run.info.run_id for run in runs] or [_run_for(client, load(), name)]:
            client.log_dict(run_id, recorded, f"evaluations/{result['data']}.json")
            client.set_tag(run_id, "evaluated_on", result["data"])
            store.log_metrics(client, run_id, {f"eval_{k}": v for k, v in flat_scores(result).items()})


def _run_for(client: MlflowClient, model: Model, name: str) -> str:
    from macn.networks import save_model  # Torch takes seconds to import.
    from macn.networks.weights import keep_for_descendants

    run_id = client.create_run(store.experiment_id(client, _TRAINED_ELSEWHERE), run_name=name).info.run_id
    # Models that only share a name are no seeds of one method.
    client.log_param(run_id, "model_sha256", model.sha256)
    with tempfile.TemporaryDirectory() as folder:
        save_model(model, Path(folder, "model.pt"))
        client.log_artifact(run_id, str(Path(folder, "model.pt")), "model")
    for weights in model.frozen_weights:
        keep_for_descendants(weights)
    client.set_tag(run_id, "model_sha256", model.sha256)
    client.set_terminated(run_id)
    return run_id


def _without_names(result: dict[str, Any]) -> dict[str, Any]:
    """Slides and patients are numbered, which is all that comparing needs."""
    patients = {name: number for number, name in enumerate(dict.fromkeys(s["patient"] for s in result["slides"]), 1)}
    slides = [
        {**slide, "slide": f"slide {number}", "patient": f"patient {patients[slide['patient']]}"}
        for number, slide in enumerate(result["slides"], 1)
    ]
    return {**result, "slides": slides}


def scored_runs(names: Sequence[str], experiment: str | None) -> list[ScoredRun]:
    """The runs with these names or ids, or all evaluated ones; oldest first, and each model once."""
    if store.is_empty():
        raise ConfigError(f"{store.tracking_uri()}: holds no runs. Train and evaluate a model first.")
    with store.connect() as client:
        runs = _search(client, experiment, "attributes.status = 'FINISHED'")
        runs = [run for run in runs if "model_sha256" in run.data.tags]
        for name in names:
            if not (named := [run for run in runs if name in (run.info.run_name, run.info.run_id)]):
                known = {run.info.run_name for run in runs}
                raise ConfigError(
                    f"There is no finished run '{name}'. {did_you_mean(name, known)} "
                    "A model that was trained elsewhere gets one from `macn evaluate`."
                )
            if not any("evaluated_on" in run.data.tags for run in named):
                raise ConfigError(f"The run '{name}' has no scores. Run `macn evaluate` on its model first.")
        wanted = [run for run in runs if not names or {run.info.run_name, run.info.run_id} & set(names)]
        scored = {run.data.tags["model_sha256"]: run for run in wanted if "evaluated_on" in run.data.tags}
        if not scored:
            raise ConfigError(f"{store.tracking_uri()}: holds no evaluated runs. Run `macn evaluate` first.")
        return [
            ScoredRun(run.info.run_id, run.info.run_name, run.data.params, _evaluations(client, run))
            for run in scored.values()
        ]


def model_of(run_id: str) -> Model:
    from macn.networks import load_model

    with store.connect() as client, tempfile.TemporaryDirectory() as folder:
        return load_model(client.download_artifacts(run_id, "model/model.pt", folder))


def register(run_id: str, name: str, alias: str) -> None:
    # MLflow would make the version first, and refuse the alias afterwards.
    if not re.fullmatch(r"[\w-]{1,255}", alias) or re.fullmatch(r"latest|v\d+", alias, re.IGNORECASE):
        raise ConfigError(f"MLflow doesn't allow the alias '{alias}'. Give a word such as champion.")
    with store.connect() as client:
        try:
            client.get_registered_model(name)
        except MlflowException:
            client.create_registered_model(name)
        source = f"{client.get_run(run_id).info.artifact_uri}/model"
        client.set_registered_model_alias(name, alias, client.create_model_version(name, source, run_id).version)
    log.info("Registered. Use it as --model models:/%s@%s", name, alias)


def registered_model(uri: str) -> Model:
    """`models:/NAME@ALIAS`, `models:/NAME/VERSION` or `models:/NAME/latest`."""
    name, by_alias, alias = uri.removeprefix("models:/").partition("@")
    name, _, number = name.partition("/")
    try:
        with store.connect() as client:
            if by_alias:
                found = client.get_model_version_by_alias(name, alias)
            elif number.casefold() == "latest":
                found = client.get_model_version_by_alias(name, "latest")
            else:
                found = client.get_model_version(name, number)
    except OutputError as error:
        raise ModelError(
            f"{uri}: not in the registry at {store.tracking_uri()} ({error.__cause__}). "
            "Register a run with `macn compare RUN --register NAME@ALIAS`."
        ) from error
    return model_of(found.run_id)


def _search(client: MlflowClient, experiment: str | None, condition: str) -> list[Run]:
    ids = {item.name: item.experiment_id for item in client.search_experiments()}
    if experiment is not None and experiment not in ids:
        raise ConfigError(f"There is no experiment '{experiment}'. {did_you_mean(experiment, ids)}")
    chosen = [ids[experiment]] if experiment else list(ids.values())
    return list(client.search_runs(chosen, condition, max_results=50_000, order_by=["attributes.start_time ASC"]))


def _evaluations(client: MlflowClient, run: Run) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        files = Path(client.download_artifacts(run.info.run_id, "evaluations", folder)).glob("*.json")
        results = [migrated_evaluation(json.loads(file.read_bytes())) for file in sorted(files)]
    return sorted(results, key=lambda result: result["data"] == run.data.tags["evaluated_on"])
