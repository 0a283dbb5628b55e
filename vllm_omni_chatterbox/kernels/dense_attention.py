"""The flow's attention, in which every frame sees all the others. PyTorch's reaches two thirds of the peak."""

import numba
import numpy as np
import torch
from torch import nn

from vllm_omni_chatterbox.kernels.compiler import compiled, shares_threads
from vllm_omni_chatterbox.kernels.rowwise import unscaled_softmax
from vllm_omni_chatterbox.kernels.tiles import PANEL, tile
from vllm_omni_chatterbox.model.s3gen.estimator import Attention

QUERIES = 6  # to a tile
TILES = 4  # that share a panel of keys while it is in the nearest cache

_product = tile(QUERIES, 1)


def use_in(network: nn.Module) -> None:
    """Gives this attention to the layers of a float32 estimator."""
    layers = [layer for layer in network.modules() if isinstance(layer, Attention)]
    if all(layer.head_size % PANEL == 0 for layer in layers) and shares_threads():
        if not _attend.signatures:  # for any strides, or a new shape of batch could wait seconds for the compiler
            _attend.compile((numba.float32[:, :, :, :],) * 4 + (numba.int64[::1],))
            _attend.disable_compile()
        for layer in layers:
            layer.attend = attend


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, heads: int, mask: torch.Tensor | None = None
) -> torch.Tensor:
    """As `model.layers.attend`, for heads of whole panels. The mask may hide only the end of each row."""
    lengths = np.full(len(key), key.shape[1]) if mask is None else (mask == 0).flatten(1).sum(1).numpy()
    out = torch.empty(query.shape)
    _attend(*(_by_head(each, heads) for each in (query, key, value, out)), lengths)
    return out


def _by_head(x: torch.Tensor, heads: int) -> np.ndarray:
    return x.unflatten(-1, (heads, -1)).transpose(1, 2).numpy()


@compiled(parallel=True)
def _attend(query: np.ndarray, key: np.ndarray, value: np.ndarray, out: np.ndarray, lengths: np.ndarray) -> None:
    for each in numba.prange(query.shape[1] * len(query)):
        head, row = divmod(np.int64(each), len(query))  # so that threads get like shares of long and short rows
        _attend_head(query[row, head], key[row, head, : lengths[row]], value[row, head, : lengths[row]], out[row, head])


@compiled()
def _attend_head(query: np.ndarray, key: np.ndarray, value: np.ndarray, out: np.ndarray) -> None:
    length, size = key.shape
    keys = np.zeros((-(-length // PANEL), size, PANEL), np.float32)
    values = np.empty((size // PANEL, length, PANEL), np.float32)
    scale = np.float32(size**-0.5)
    for frame in range(length):
        for index in range(size):
            keys[frame // PANEL, index, frame % PANEL] = scale * key[frame, index]
        for panel in range(len(values)):
            for index in range(PANEL):
                values[panel, frame, index] = value[frame, panel * PANEL + index]
    scores, queries = (
        np.empty((TILES * QUERIES, len(keys) * PANEL), np.float32),
        np.empty((TILES * QUERIES, size), np.float32),
    )
    no_bias, totals = np.zeros(max(size, scores.shape[1]), np.float32), np.empty(len(scores), np.float32)
    mixed = np.empty_like(queries)
    for start in range(0, len(query), len(scores)):
        count = min(len(scores), len(query) - start)
        asked, shares = queries[:count], scores[:count, :length]
        for row in range(count):
            for index in range(size):
                queries[row, index] = query[start + row, index]
        for panel in range(len(keys)):
            for row in range(0, count, QUERIES):
                _product(asked, row, keys, keys, no_bias, panel, scores)
        for row in range(count):
            totals[row] = unscaled_softmax(scores[row, :length])
        for panel in range(len(values)):
            for row in range(0, count, QUERIES):
                _product(shares, row, values, values, no_bias, panel, mixed)
        for row in range(count):
            for index in range(size):
                out[start + row, index] = mixed[row, index] / totals[row]
