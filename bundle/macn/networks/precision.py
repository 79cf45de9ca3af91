"""The device and the number format that this machine is fastest with."""

import logging
import os
from pathlib import Path

import torch

from macn.errors import ConfigError

log = logging.getLogger(__name__)

_NVIDIA_DRIVER = Path("/dev/nvidiactl")


def best_device() -> torch.device:
    """This process's GPU if there is one, else the CPU."""
    if torch.cuda.is_available():
        return usable_device("cuda")
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if _NVIDIA_DRIVER.exists() and not is_hidden:
        log.warning(
            "This machine has an NVIDIA GPU, but torch %s can't use it, so the CPU does the work. "
            "Update the driver, or install the build of torch that suits it.",
            torch.__version__,
        )
    return torch.device("cpu")


def usable_device(name: torch.device | str | None) -> torch.device:
    """The named device, or the best. A GPU gets its number, because each thread has its own idea of plain `cuda`."""
    if name is None:
        return best_device()
    kind, _, number = str(name).lower().partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (number and not number.isdigit()):
        raise ConfigError(f"device: '{name}' can't be used. Give cpu, cuda or cuda:NUMBER.")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise ConfigError(f"device: there is no GPU {index} that torch can use. Give device=cpu.")
    return torch.device("cuda", index)


def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_int8(device: torch.device) -> bool:
    """Whether this is a CPU with 8-bit dot products. Without them, int8 is no quicker than float32."""
    return device.type == "cpu" and any(map(torch.cpu.get_capabilities().get, ("avx512_vnni", "avx_vnni", "dot")))


def needs_fp16(device: torch.device | str, mixed_precision: bool) -> bool:
    """Whether this is a GPU without bfloat16, on which training uses float16 and a gradient scaler."""
    device = torch.device(device)
    return mixed_precision and device.type == "cuda" and not has_bf16(device)


def autocast(device: torch.device, mixed_precision: bool) -> torch.autocast:
    half = torch.float16 if needs_fp16(device, mixed_precision) else torch.bfloat16
    return torch.autocast(device.type, half, enabled=mixed_precision and (device.type == "cuda" or has_bf16(device)))
