"""The device and the number format that this machine is fastest with."""

import os

import torch


def best_device() -> torch.device:
    """This process's GPU if there is one, else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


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
