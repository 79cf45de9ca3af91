"""Bile duct segmentation in liver whole-slide images."""

import os
from importlib import import_module
from typing import Any

from macn.machine import usable_cores

__version__ = "0.2.0"

# Slides are patient data: no library may report home from a process that handles them.
os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
# Sites set this very high to mean "wait for ever", but the hub's client fails on a wait of over 24 days.
if int(os.environ.get("HF_HUB_ETAG_TIMEOUT") or 0) > 86_400:
    os.environ["HF_HUB_ETAG_TIMEOUT"] = "86400"
# Threads that spin while they wait make two runs on the same cores many times slower than one after the other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
# Torch and NumPy see all of the machine's cores, even where a container or Slurm allows only a few.
if usable_cores() < (os.process_cpu_count() or 1):
    os.environ.setdefault("OMP_NUM_THREADS", str(usable_cores()))

_API = {
    "inspect": "inspection",
    "train": "training",
    "cross_validate": "cross_validation",
    "evaluate": "evaluation",
    "segment": "segmentation",
    "report_labels": "segmentation",
    "learn": "learning",
    "compare": "comparison",
    "export": "export",
    "study": "study",
}


def __getattr__(name: str) -> Any:
    """The Python API, imported at first use: torch takes seconds to load."""
    if name not in _API:
        raise AttributeError(f"module 'macn' has no attribute '{name}'")
    return getattr(import_module(f"macn.workflows.{_API[name]}"), name)
