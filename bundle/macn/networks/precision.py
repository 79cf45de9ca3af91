"""The number format that a device is fastest with."""

import torch

Device = torch.device | str


def has_bf16(device: Device) -> bool:
    """Whether bfloat16 runs in hardware. Emulated, it is slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def needs_fp16(device: Device, mixed_precision: bool) -> bool:
    """Whether this is a GPU without bfloat16, on which training uses float16 and a gradient scaler."""
    return mixed_precision and torch.device(device).type == "cuda" and not has_bf16(device)


def autocast(device: Device, mixed_precision: bool) -> torch.autocast:
    kind = torch.device(device).type
    if needs_fp16(device, mixed_precision):
        return torch.autocast(kind, torch.float16)
    return torch.autocast(kind, torch.bfloat16, enabled=mixed_precision and has_bf16(device))
