"""Linear layers whose weights are stored in 32, 16 or 8 bits. Activations and sums stay in float32."""

import mmap
from contextlib import suppress

import numba
import numpy as np
import torch

from vllm_omni_chatterbox.kernels.compiler import compiled
from vllm_omni_chatterbox.kernels.float16 import HAS_FLOAT16, as_array
from vllm_omni_chatterbox.kernels.tiles import BLOCK, PANEL, tile

GROUP = 64  # outputs that a thread takes at a time
ROWS = 48  # that stay in the cache while the panels of a group pass
PANELS = GROUP // PANEL
FLOAT16_MAX = torch.finfo(torch.float16).max

_one_row, _two_rows, _four_rows, _six_rows = tile(1, PANELS), tile(2, PANELS // 2), tile(4, 1), tile(6, 1)


class Linear:
    """`weight` is `[outputs, inputs]`, in whole groups and blocks. With 8 bits, each block of a row has a scale."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor | None, bits: int) -> None:
        self._bias = np.zeros(len(weight), np.float32) if bias is None else bias.detach().numpy().copy()
        weight, scales = weight.detach(), torch.empty(PANEL, 0)
        if bits == 8:
            blocks = weight.unflatten(1, (-1, BLOCK))
            scales = (blocks.abs().amax(2) / 127).clamp(min=torch.finfo(torch.float32).tiny)
            panels = _as_panels((blocks / scales[..., None]).round_().flatten(1), torch.int8)
        elif bits == 16 and HAS_FLOAT16:
            panels = _as_panels(weight, torch.float16).clamp_(-FLOAT16_MAX, FLOAT16_MAX)
        else:
            panels = _as_panels(weight, torch.float32)
        self._weights, self._scales = as_array(panels), as_array(_as_panels(scales, torch.float32))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        out = np.empty((len(x), len(self._bias)), np.float32)
        _multiply(x, self._weights, self._scales, self._bias, out)
        return out


def fits(weight: torch.Tensor) -> bool:
    return weight.shape[0] % GROUP == 0 and weight.shape[1] % BLOCK == 0


def _as_panels(matrix: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """In huge pages where Linux has them, since a step walks through all the weights."""
    memory = mmap.mmap(-1, (matrix.numel() or 1) * dtype.itemsize, access=mmap.ACCESS_COPY)
    with suppress(OSError, AttributeError):
        memory.madvise(mmap.MADV_HUGEPAGE)
    panels = matrix.unflatten(0, (-1, PANEL)).mT
    return torch.frombuffer(memory, dtype=dtype)[: matrix.numel()].view(panels.shape).copy_(panels)


@compiled(parallel=True)
def _multiply(x: np.ndarray, weights: np.ndarray, scales: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    rows = len(x)
    for group in numba.prange(len(weights) // PANELS):
        first = np.int64(group) * PANELS
        if rows == 1:
            _one_row(x, 0, weights, scales, bias, first, out)
        elif rows == 2:
            for panel in range(first, first + PANELS, PANELS // 2):
                _two_rows(x, 0, weights, scales, bias, panel, out)
        else:
            for start in range(0, rows, ROWS):
                for panel in range(first, first + PANELS):
                    row, end = start, min(rows, start + ROWS)
                    while row < end:
                        if end - row <= 4 or end - row in (7, 8):
                            _four_rows(x, row, weights, scales, bias, panel, out)
                            row += 4
                        else:
                            _six_rows(x, row, weights, scales, bias, panel, out)
                            row += 6
