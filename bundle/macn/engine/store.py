"""The MLflow store that a user's runs share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.telemetry import set_telemetry_client
from sqlalchemy.exc import SQLAlchemyError

from macn.errors import OutputError
from macn.files import atomic, home

# Under `python -m monai.bundle`, MLflow is imported before this package has turned telemetry off.
set_telemetry_client()
os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")


def tracking_uri() -> str:
    return os.environ.get("MLFLOW_TRACKING_URI") or _sqlite(home() / "mlflow.db")


def is_empty() -> bool:
    return not os.environ.get("MLFLOW_TRACKING_URI") and not (home() / "mlflow.db").exists()


@contextmanager
def connect() -> Iterator[MlflowClient]:
    try:
        if is_empty():
            _create()
        yield MlflowClient(tracking_uri(), tracking_uri())
    except (MlflowException, SQLAlchemyError) as error:
        raise OutputError(
            f"{tracking_uri()}: MLflow failed ({str(error).splitlines()[0]}). "
            "Check free space and MLFLOW_TRACKING_URI, then run the same command again."
        ) from error


def experiment_id(client: MlflowClient, name: str) -> str:
    if experiment := client.get_experiment_by_name(name):
        return experiment.experiment_id
    # Left to itself, a database store keeps artifacts under whichever folder the command was run from.
    database = tracking_uri().removeprefix("sqlite:///")
    local = database != tracking_uri()
    return client.create_experiment(name, (Path(database).resolve().parent / "artifacts").as_uri() if local else None)


def _create() -> None:
    """MLflow builds its tables in many steps, and can't open a database that was killed between two of them."""
    home().mkdir(parents=True, exist_ok=True)
    with FileLock(home() / ".lock"):
        if is_empty():
            with atomic(home() / "mlflow.db") as scratch:
                scratch.unlink(missing_ok=True)
                MlflowClient(_sqlite(scratch), _sqlite(scratch)).search_experiments()


def _sqlite(path: Path) -> str:
    return f"sqlite:///{path.as_posix()}"
