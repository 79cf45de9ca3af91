import os

import pytest

from macn import machine
from tests.tiny import python


@pytest.fixture
def groups(tmp_path, monkeypatch):
    """A machine of 64 cores, on which this process is in the control group job/step."""
    for variable in ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUP", tmp_path / "own")
    (tmp_path / "own").write_text("0::/job/step\n")
    for folder in ("job/step", "cpu"):
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"job/cpu.max": "400000 100000\n", "job/step/cpu.max": "max 100000\n"}, 4),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
    ],
)
def test_a_containers_quota_limits_the_cores(groups, files, cores):
    for name, content in files.items():
        (groups / name).write_text(content)
    assert machine.usable_cores() == cores


def test_slurm_limits_the_cores_and_the_user_has_the_last_word(groups, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "6")
    assert machine.usable_cores() == 6
    monkeypatch.setenv("OMP_NUM_THREADS", "12")
    assert machine.usable_cores() == 12


def test_torch_keeps_to_the_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert python("-c", "import macn, torch; print(torch.get_num_threads())").stdout == "1\n"
