"""Float32 products of a few rows with a large matrix, at the speed of memory. On AVX2, oneDNN's reach two thirds of it.

Numba, which vLLM brings, compiles the loop without a C++ compiler.
"""

import logging
from functools import cache

import numba
import numpy as np
import torch
from torch import nn
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod

from vllm_omni_chatterbox.model.onednn import linear

logger = logging.getLogger(__name__)

MOST_ROWS = 16  # above, arithmetic is the limit, and oneDNN is as fast
STREAMS = 4  # parts of the matrix that each thread reads side by side


@numba.njit(parallel=True, fastmath={"reassoc", "contract"}, nogil=True)
def _multiply(rows: np.ndarray, weight: np.ndarray, bias: np.ndarray, result: np.ndarray) -> None:
    part = len(weight) // STREAMS
    for a in numba.prange(part):
        b, c, d = a + part, a + 2 * part, a + 3 * part
        for x in range(0, len(rows), 2):
            y = min(x + 1, len(rows) - 1)
            xa = xb = xc = xd = ya = yb = yc = yd = np.float32(0)  # scalars, so that they stay in registers
            for k in range(weight.shape[1]):
                xa += rows[x, k] * weight[a, k]
                xb += rows[x, k] * weight[b, k]
                xc += rows[x, k] * weight[c, k]
                xd += rows[x, k] * weight[d, k]
                ya += rows[y, k] * weight[a, k]
                yb += rows[y, k] * weight[b, k]
                yc += rows[y, k] * weight[c, k]
                yd += rows[y, k] * weight[d, k]
            result[x, a], result[y, a] = xa + bias[a], ya + bias[a]
            result[x, b], result[y, b] = xb + bias[b], yb + bias[b]
            result[x, c], result[y, c] = xc + bias[c], yc + bias[c]
            result[x, d], result[y, d] = xd + bias[d], yd + bias[d]


class FewRowsMethod(UnquantizedLinearMethod):
    def process_weights_after_loading(self, layer: LinearBase) -> None:
        self._weight = layer.weight.data.numpy().copy()  # NumPy asks for huge pages, which read a tenth faster
        self._bias = np.zeros(len(self._weight), np.float32) if layer.bias is None else layer.bias.data.numpy()
        layer.weight = nn.Parameter(torch.from_numpy(self._weight), requires_grad=False)

    def apply(self, layer: LinearBase, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        outputs, inputs = self._weight.shape
        rows = x.numpy()
        if rows.size > MOST_ROWS * inputs:
            return linear(x, layer.weight, bias)
        result = np.empty((*rows.shape[:-1], outputs), np.float32)
        _multiply(np.ascontiguousarray(rows).reshape(-1, inputs), self._weight, self._bias, result.reshape(-1, outputs))
        return torch.from_numpy(result)


@cache
def start_threads() -> bool:
    """False if Numba cannot use OpenMP. Threads of its own would fight PyTorch's for the cores."""
    threads = torch.get_num_threads()
    numba.config.THREADING_LAYER = "omp"
    try:
        numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    except ValueError:
        logger.warning("The talker runs without its own loops, which is slower: install the OpenMP library (libgomp1)")
        return False
    torch.set_num_threads(threads)  # Numba has reset it
    return numba.threading_layer() == "omp"
