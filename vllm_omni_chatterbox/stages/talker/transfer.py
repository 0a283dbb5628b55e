"""Small tensors from the host to the device."""

from typing import Any

import torch


def to_device(values: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Through pinned memory, so that the copy does not wait for the kernels before it."""
    if torch.is_tensor(values) and values.device == device:
        return values.to(dtype)
    tensor = torch.as_tensor(values, dtype=dtype, device="cpu")
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor
