"""The processors that this process may use. Torch is imported only where there may be a GPU."""

import logging
import math
import os
import platform
import re
import shutil
from contextlib import suppress
from pathlib import Path

from macn.errors import ConfigError

log = logging.getLogger(__name__)

_NVIDIA_DRIVER = Path("/dev/nvidiactl")
_AMD_DRIVER = Path("/dev/kfd")
_CGROUPS = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")


def usable_cores() -> int:
    """How many threads to compute with: `OMP_NUM_THREADS`, or else what Slurm, a container and the affinity allow."""
    if asked := _number_in("OMP_NUM_THREADS"):
        return asked
    limits = [os.process_cpu_count(), _number_in("SLURM_CPUS_PER_TASK"), *_cpu_quotas()]
    return min((limit for limit in limits if limit), default=1)


def processor_features() -> str:
    """A text that differs between processors with different instruction sets."""
    with suppress(OSError):
        if features := re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            return features[0]
    return platform.processor()


def best_device() -> str:
    """This process's GPU if there is one, else the CPU."""
    has_driver = _NVIDIA_DRIVER.exists() or _AMD_DRIVER.exists() or shutil.which("nvidia-smi")
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if is_hidden or not has_driver:
        return "cpu"
    import torch

    if torch.cuda.is_available():
        return usable_device("cuda")
    if _NVIDIA_DRIVER.exists():
        log.warning(
            "This machine has an NVIDIA GPU, but torch %s can't use it, so the CPU does the work. "
            "Update the driver, or install the build of torch that suits it.",
            torch.__version__,
        )
    return "cpu"


def usable_device(name: object = None) -> str:
    """The named device, or the best. A GPU gets its number, because each thread has its own idea of plain `cuda`."""
    if name is None:
        return best_device()
    kind, _, number = str(name).lower().partition(":")
    if kind == "cpu":
        return "cpu"
    if kind != "cuda" or (number and not number.isdigit()):
        raise ConfigError(f"device: '{name}' can't be used. Give cpu, cuda or cuda:NUMBER.")
    import torch

    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise ConfigError(f"device: there is no GPU {index} that torch can use. Give device=cpu.")
    return f"cuda:{index}"


def _number_in(variable: str) -> int | None:
    value = os.environ.get(variable, "")
    return int(value) if value.isdecimal() else None


def _cpu_quotas() -> list[int]:
    """The cores' worth of time that this process's control group, and each group above it, may use."""
    stated = []
    with suppress(OSError):  # Version 2 of control groups.
        own = Path(_OWN_CGROUP.read_text().splitlines()[-1].partition(":/")[2])
        files = [_CGROUPS / group / "cpu.max" for group in (own, *own.parents)]
        stated += [file.read_text().split() for file in files if file.exists()]
    with suppress(OSError):  # Version 1, as a container sees it.
        stated.append([(_CGROUPS / "cpu" / f"cpu.cfs_{name}_us").read_text().strip() for name in ("quota", "period")])
    # No limit is written as "max" or as -1.
    return [math.ceil(int(quota) / int(period)) for quota, period in stated if quota.isdecimal()]
