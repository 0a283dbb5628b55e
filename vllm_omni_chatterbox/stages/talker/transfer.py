"""Small tensors from the host to the device."""

from typing import Any

import torch

from vllm_omni_chatterbox.model.layers import upload


def to_device(values: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    return upload(
        values.to(dtype) if torch.is_tensor(values) else torch.as_tensor(values, dtype=dtype, device="cpu"), device
    )
