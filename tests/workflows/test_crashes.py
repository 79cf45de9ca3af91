"""Real processes are killed and real disks filled. Running the same job again must end as if neither had happened."""

import json
import multiprocessing
import os
import random
import re
import subprocess
import time
from contextlib import suppress

import pytest

import macn
from macn.errors import MacnError
from macn.files import sha256
from macn.tracking import store
from tests.tiny import TINY

KILLS = int(os.environ.get("MACN_TEST_KILLS", 2))


@pytest.fixture(scope="module")
def start():
    """Start a job in a process forked from one that has already paid for the imports."""
    context = multiprocessing.get_context("forkserver")
    preloaded = ["macn.workflows.training", "macn.workflows.segmentation", "mlflow.store.tracking.sqlalchemy_store"]
    context.set_forkserver_preload([*preloaded, "pytest", "torch._dynamo"])

    def start(job, *arguments, **settings):
        process = context.Process(target=job, args=arguments, kwargs=settings)
        process.start()
        return process

    return start


@pytest.fixture
def small_disk(tmp_path):
    """A folder on a file system of its own, and a function that sets that file system's size."""
    folder = tmp_path / "disk"
    folder.mkdir()
    if subprocess.run(f"mount -t tmpfs tmpfs '{folder}'", shell=True, capture_output=True).returncode:
        pytest.skip("mounting a small file system takes root")
    yield folder, lambda kb: subprocess.run(["mount", "-o", f"remount,size={kb}k", folder], check=True)
    subprocess.run(["umount", "--lazy", folder], check=True)


def finish(process):
    process.join()
    assert process.exitcode == 0


def wait_for(path, process):
    while not path.exists() and process.is_alive():
        time.sleep(0.002)


def kill_at_random(launch, tmp_path, first_file, midway_file):
    """Yield the undisturbed job's folder, then a fresh one after each kill.

    The first kill comes as soon as `midway_file` exists, however busy the machine is. The others are spread by time.
    """
    process = launch(tmp_path / "undisturbed")
    wait_for(tmp_path / "undisturbed" / first_file, process)
    began = time.monotonic()
    finish(process)
    duration, rng = time.monotonic() - began, random.Random(0)
    yield tmp_path / "undisturbed"
    for attempt in range(KILLS):
        out = tmp_path / f"killed {attempt}"
        process = launch(out)
        wait_for(out / (first_file if attempt else midway_file), process)
        time.sleep(attempt and duration * (attempt - rng.random()) / (KILLS - 1))
        process.kill()
        process.join()
        yield out


def undated(path):
    return re.sub(rb"\d{4}-\d\d-\d\d with", b"", path.read_bytes()) if path.suffix == ".html" else sha256(path)


def result(folder):
    """A slide's visible files, without the time in its summary."""
    summary = json.loads((folder / "summary.json").read_text())
    del summary["finished"]
    files = {path.name: undated(path) for path in folder.iterdir() if not path.name.startswith(".")}
    return {**files, "summary.json": summary}


def test_killed_segmentations(start, manifest, trained, tmp_path):
    slide = manifest.with_name("b3.tiff")
    folders = kill_at_random(lambda out: start(macn.segment, slide, trained, out), tmp_path, "b3", "b3/.entry.json")
    expected, interrupted = result(next(folders) / "b3"), 0
    for out in folders:
        if (out / "b3" / "summary.json").exists():
            assert result(out / "b3") == expected
        else:
            interrupted += 1
            assert all(undated(path) == expected[path.name] for path in (out / "b3").glob("[!.]*"))
        finish(start(macn.segment, slide, trained, out))
        assert result(out / "b3") == expected
        assert {path.name for path in (out / "b3").glob(".*")} <= {
            ".lock",
            ".review.lock",
            ".macn.json",
            ".entry.json",
            ".findings.json.gz",
        }
    assert interrupted


def test_killed_trainings(start, manifest, trained, tmp_path):
    def launch(out):
        return start(macn.train, manifest, out, TINY, epochs=3, validation_mm2=0.05, experiment="killed")

    folders = kill_at_random(launch, tmp_path, ".lock", "last.pt")
    expected = sha256(next(folders) / "model.pt")
    for out in folders:
        finish(launch(out))
        assert sha256(out / "model.pt") == expected
    with store.connect() as client:
        runs = client.search_runs([store.experiment_id(client, "killed")])
    assert {run.info.status for run in runs} == {"FINISHED", "KILLED"}
    assert any(run.data.tags["first_epoch"] in ("2", "3") for run in runs)


def test_segmentation_on_a_full_disk(small_disk, manifest, trained, tmp_path):
    (disk, resize), slide = small_disk, manifest.with_name("b3.tiff")
    expected = result(macn.segment(slide, trained, tmp_path / "undisturbed")[0])
    resize(4)
    with pytest.raises(MacnError, match="space"):
        macn.segment(slide, trained, disk)
    for kb in (8, 16, 24, 32, 48, 64, 96, 160):
        resize(kb)
        with suppress(MacnError):
            macn.segment(slide, trained, disk)
        assert not (disk / "b3" / "summary.json").exists() or result(disk / "b3") == expected
    resize(10_000)
    assert result(macn.segment(slide, trained, disk)[0]) == expected


def test_training_on_a_full_disk(small_disk, manifest, tmp_path):
    disk, resize = small_disk
    undisturbed = macn.train(manifest, tmp_path / "undisturbed", TINY)
    checkpoint_kb = undisturbed.with_name("last.pt").stat().st_size // 1024
    # Room for no checkpoint; for one, but not its model; for both, but not the next checkpoint.
    for share in (0.5, 1.05, 1.6):
        resize(int(checkpoint_kb * share))
        with pytest.raises(MacnError, match="space"):
            macn.train(manifest, disk, TINY)
    resize(10 * checkpoint_kb)
    assert sha256(macn.train(manifest, disk, TINY)) == sha256(undisturbed)
