"""Small tensors from the host to the device."""

from typing import Any

import numpy as np
import torch

from vllm_omni_chatterbox.model.layers import upload


def to_device(values: Any, dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """numpy reads a list several times as fast as torch does."""
    return upload((values if torch.is_tensor(values) else torch.from_numpy(np.asarray(values))).to(dtype), device)
