"""Quantized linear layers on an x86 without VNNI. It adds pairs of products in 16 bits, which leaves the weights 7.

FBGEMM suits many rows, but reads the weights at half the speed of memory, so a lone request has a loop of its own.
Both give the same whole numbers, so a request does not depend on its neighbours.
"""

import warnings

import numba
import numpy as np
import torch
from vllm.model_executor.layers.linear import LinearBase, UnquantizedLinearMethod

from vllm_omni_chatterbox.host.cpu.few_rows import STREAMS, start_threads
from vllm_omni_chatterbox.host.cpu.int8 import LEAST_SCALE, take_weight

MOST_ROWS = 2  # a request's two guidance branches


class Int7Method(UnquantizedLinearMethod):
    def process_weights_after_loading(self, layer: LinearBase) -> None:
        quantized, scales = take_weight(layer, largest=63)
        with warnings.catch_warnings(action="ignore"):  # of quantized tensors' deprecation
            self._packed = torch.ops.quantized.linear_prepack(torch._make_per_tensor_quantized_tensor(quantized, 1, 0))
        self._product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32.default
        self._weight = quantized.numpy().copy() if len(quantized) % STREAMS == 0 and start_threads() else None
        self._scales = scales.numpy()
        self._bias = np.zeros_like(self._scales) if layer.bias is None else layer.bias.data.float().numpy()

    def apply(self, layer: LinearBase, x: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
        rows, steps = _quantize(np.ascontiguousarray(x.float().numpy()).reshape(-1, x.shape[-1]))
        if len(rows) <= MOST_ROWS and self._weight is not None:
            sums = _multiply(rows.astype(np.int16), self._weight)
        else:
            sums = self._product(torch.from_numpy(rows), 1, 128, self._packed).numpy()
        _rescale(sums, steps, self._scales, self._bias)
        return torch.from_numpy(sums.reshape(*x.shape[:-1], -1)).to(x.dtype)


@numba.njit(nogil=True)
def _quantize(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    whole, steps = np.empty_like(rows), np.empty(len(rows), np.float32)
    for x in range(len(rows)):
        peak = np.float32(LEAST_SCALE)
        for k in range(rows.shape[1]):
            peak = max(peak, abs(rows[x, k]))
        steps[x], gain = peak / 127, np.float32(127 / peak)
        for k in range(rows.shape[1]):
            whole[x, k] = np.rint(rows[x, k] * gain)
    return whole, steps


@numba.njit(parallel=True, nogil=True)
def _multiply(rows: np.ndarray, weight: np.ndarray) -> np.ndarray:
    sums, part = np.empty((len(rows), len(weight)), np.float32), len(weight) // STREAMS
    for a in numba.prange(part):
        b, c, d = a + part, a + 2 * part, a + 3 * part
        for x in range(len(rows)):
            xa = xb = xc = xd = np.int32(0)
            for k in range(weight.shape[1]):  # without the casts it would add in 64 bits, at half the speed
                xa = np.int32(xa + rows[x, k] * weight[a, k])
                xb = np.int32(xb + rows[x, k] * weight[b, k])
                xc = np.int32(xc + rows[x, k] * weight[c, k])
                xd = np.int32(xd + rows[x, k] * weight[d, k])
            sums[x, a], sums[x, b], sums[x, c], sums[x, d] = xa, xb, xc, xd
    return sums


@numba.njit(nogil=True)
def _rescale(sums: np.ndarray, steps: np.ndarray, scales: np.ndarray, bias: np.ndarray) -> None:
    for x in range(len(sums)):
        for n in range(len(scales)):
            sums[x, n] = sums[x, n] * steps[x] * scales[n] + bias[n]
