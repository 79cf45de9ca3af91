"""The MLflow store that a user's runs share."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric
from mlflow.exceptions import MlflowException
from mlflow.telemetry import set_telemetry_client
from mlflow.utils.time import get_current_time_millis
from sqlalchemy.exc import SQLAlchemyError

from macn.errors import ConfigError, DamagedError, OutputError
from macn.files import atomic, home, in_private_home

# Under `python -m monai.bundle`, MLflow is imported before this package has turned telemetry off.
set_telemetry_client()
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite(home() / "mlflow.db")


def is_on_this_machine() -> bool:
    return tracking_uri().startswith("sqlite:")


def takes_patient_data() -> bool:
    """Whether names, paths and pictures of tissue may go to the store."""
    return is_on_this_machine() or os.environ.get("MACN_TRACK_PATIENT_DATA") == "1"


def shown(private: object) -> str:
    """A name or path as it goes to the store. To a server it goes as a hash, which tells only whether two are equal."""
    return (
        str(private) if takes_patient_data() else f"withheld-{hashlib.sha256(str(private).encode()).hexdigest()[:12]}"
    )


def is_empty() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI") and not (home() / "mlflow.db").exists()


@contextmanager
def connect() -> Iterator[MlflowClient]:
    try:
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            _create()
        yield MlflowClient(tracking_uri(), tracking_uri())
    except (MlflowException, SQLAlchemyError) as error:
        cause = str(error).partition("\n")[0]
        if re.search("not a database|malformed", str(error)):
            raise DamagedError(
                f"{tracking_uri()}: is damaged ({cause}). Restore it from a backup, or move it away to start a new one."
            ) from error
        remedy = "free space and permissions" if is_on_this_machine() else "MLFLOW_TRACKING_URI"
        raise OutputError(f"{tracking_uri()}: MLflow failed ({cause}). Check {remedy}, and run again.") from error


def experiment_id(client: MlflowClient, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        if experiment.lifecycle_stage == "deleted":
            raise ConfigError(
                f"experiment: '{name}' was deleted in MLflow. Give another with --set experiment=NAME, "
                f"or run `mlflow experiments restore -x {experiment.experiment_id}`."
            )
        return experiment.experiment_id
    # Left to itself, a database store keeps artifacts under whichever folder the command was run from.
    database = tracking_uri().removeprefix("sqlite:///")
    local = database != tracking_uri()
    return client.create_experiment(name, (Path(database).resolve().parent / "artifacts").as_uri() if local else None)


def log_metrics(client: MlflowClient, run_id: str | None, values: Mapping[str, float], step: int = 0) -> None:
    now = get_current_time_millis()
    client.log_batch(run_id, [Metric(name, value, now, step) for name, value in values.items()])


def _create() -> None:
    """MLflow builds its tables in many steps, and can't open a database that was killed between two of them."""
    with FileLock(in_private_home() / ".lock"):
        if is_empty():
            with atomic(home() / "mlflow.db") as scratch:
                scratch.unlink(missing_ok=True)
                MlflowClient(_sqlite(scratch), _sqlite(scratch)).search_experiments()


def _sqlite(path: Path) -> str:
    return f"sqlite:///{path.as_posix()}"
