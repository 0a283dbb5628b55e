"""Compiled code's way to arrays of float32 or float16. Numba has no float16, so those arrays are viewed as uint16."""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from vllm_omni_chatterbox.kernels.compiler import FEATURES

HAS_FLOAT16 = "-f16c" not in FEATURES


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.float16 else tensor).numpy()


@intrinsic
def widened(_: Any, stored: Any) -> Any:
    """An array's item as a float32."""

    def generate(context: Any, code: Any, signature: Any, values: Any) -> Any:
        return (
            code.fpext(code.bitcast(values[0], ir.HalfType()), ir.FloatType()) if stored == types.uint16 else values[0]
        )

    return types.float32(stored), generate


@intrinsic
def narrowed(_: Any, value: Any, array: Any) -> Any:
    """A float32 as an item for `array`."""

    def generate(context: Any, code: Any, signature: Any, values: Any) -> Any:
        is_half = array.dtype == types.uint16
        return code.bitcast(code.fptrunc(values[0], ir.HalfType()), ir.IntType(16)) if is_half else values[0]

    return array.dtype(types.float32, array), generate
