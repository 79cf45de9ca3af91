"""What goes to MLflow, and what is said when its store is out of order."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import pytest
import requests

import macn
from macn.errors import ConfigError, OutputError
from macn.tracking import store
from tests.tiny import TINY

QUICK = {"epochs": 1, "steps_per_epoch": 2, "validation_mm2": 0.05}


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A tracking server on loopback, which keeps all that it is sent in the folder that is yielded."""
    folder = tmp_path / "server"
    folder.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"-m mlflow server --backend-store-uri sqlite:///runs.db --host 127.0.0.1 --port {port} --workers 1"
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    process = subprocess.Popen([sys.executable, *command.split()], cwd=folder, start_new_session=True)
    try:
        while process.poll() is None:
            with suppress(requests.ConnectionError):
                requests.get(f"http://127.0.0.1:{port}/health")
                break
            time.sleep(0.2)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield folder
    finally:
        os.killpg(process.pid, signal.SIGTERM)
        process.wait(60)


def test_a_server_gets_no_name_path_or_tissue(server, manifest, tmp_path):
    data = tmp_path / "Secret study"
    data.mkdir()
    lines = ["slide,annotations,patient,split"]
    for number, split in enumerate(["train", "val", "test"]):
        shutil.copy(manifest.with_name(f"b{number}.tiff"), data / f"Secret{number}.tiff")
        lines.append(f"Secret{number}.tiff,{manifest.with_name(f'b{number}.geojson')},Secret Roe {number},{split}")
    (data / "slides.csv").write_text("\n".join(lines))
    macn.evaluate(data / "slides.csv", macn.train(data / "slides.csv", data / "run", TINY, **QUICK))
    (row,) = macn.compare(manifest=data / "slides.csv", out=tmp_path / "compared")["rows"]
    assert row["method"] == "run" and (tmp_path / "compared" / "comparison-predictions.png").exists()
    kept = [file for file in server.rglob("*") if file.is_file()]
    assert {file.suffix for file in kept} >= {".db", ".pt", ".json"} and not list(server.rglob("*.png"))
    assert [file.name for file in kept if b"Secret" in file.read_bytes()] == []


def test_a_home_that_cannot_be_written_is_named(manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("MACN_HOME", str(manifest / "home"))
    with pytest.raises(OutputError, match="Set MACN_HOME"):
        macn.train(manifest, tmp_path, TINY, **QUICK)


def test_a_damaged_store_is_not_blamed_on_the_disk(manifest, tmp_path, monkeypatch):
    monkeypatch.setenv("MACN_HOME", str(tmp_path))
    (tmp_path / "mlflow.db").write_text("no longer a database" * 100)
    with pytest.raises(OutputError, match=r"mlflow\.db: is damaged.*move it away"):
        macn.train(manifest, tmp_path / "run", TINY, **QUICK)


def test_a_deleted_experiment_is_named(manifest, tmp_path):
    with store.connect() as client:
        client.delete_experiment(store.experiment_id(client, "gone"))
    with pytest.raises(ConfigError, match="'gone' was deleted"):
        macn.train(manifest, tmp_path, TINY, experiment="gone", **QUICK)
