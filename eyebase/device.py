"""Device and precision selection for the PyTorch networks."""

import os

import torch

from eyebase.errors import InputError

DEVICE_VARIABLE = "EYEFORGE_DEVICE"


def choose_device(name: str | None = None) -> torch.device:
    """Return the device `name`. It defaults to EYEFORGE_DEVICE, then to a CUDA GPU if available, then to the CPU."""
    name = name or os.environ.get(DEVICE_VARIABLE) or ("cuda" if torch.cuda.is_available() else "cpu")
    device_type, _, index = name.partition(":")
    if device_type == "cpu" and not index:
        return torch.device("cpu")
    if device_type != "cuda" or (index and not index.isdecimal()):
        raise InputError(f"'{name}' is not a device; use cpu, cuda or cuda:N.")
    if int(index or 0) >= torch.cuda.device_count():
        raise InputError(f"This machine has no GPU '{name}'; use cpu.")
    return torch.device(name)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` supports bfloat16 natively. Emulated bfloat16 is far slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return bool(torch.cpu._is_avx512_bf16_supported())


def use_mixed_precision(device: torch.device, enabled: bool = True) -> torch.autocast:
    """Return a context that autocasts to bfloat16 if `enabled` and `device` supports it natively."""
    return torch.autocast(device.type, torch.bfloat16, enabled=enabled and has_fast_bfloat16(device))


def freeze_network(network: torch.nn.Module, device: torch.device, mixed: bool = True) -> None:
    """Prepare `network` for inference on `device`. If `mixed`, cast its weights once instead of in every autocast."""
    network.to(device).eval().requires_grad_(False)
    if mixed and has_fast_bfloat16(device):
        for layer in network.modules():
            if isinstance(layer, torch.nn.Conv2d | torch.nn.ConvTranspose2d | torch.nn.Linear):
                layer.bfloat16()
