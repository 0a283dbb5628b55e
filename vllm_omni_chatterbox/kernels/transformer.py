"""The talker's transformer on a CPU, where PyTorch's small operators would take as long as reading the weights."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch

from vllm_omni_chatterbox.kernels import paged_attention, rowwise
from vllm_omni_chatterbox.kernels.compiler import start_threads
from vllm_omni_chatterbox.kernels.crowding import Threads
from vllm_omni_chatterbox.kernels.float16 import HAS_FLOAT16, as_array
from vllm_omni_chatterbox.kernels.linear import GROUP, Linear
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions
from vllm_omni_chatterbox.model.t3.transformer import Attend, Transformer

LEAST_WEIGHTS_FOR_THREADS = 10_000_000  # below, a loop is over before a second thread has woken


class CpuTransformer(Transformer):
    """Weights have `bits` bits, and below 32 the cache has 16. Sums have 32."""

    def __init__(self, size: TalkerDimensions, tensors: Iterable[tuple[str, torch.Tensor]], bits: int) -> None:
        self.bits, dtype = bits, torch.float16 if bits < 32 and HAS_FLOAT16 else torch.float32
        super().__init__(size, tensors, torch.device("cpu"), dtype)
        self._threads = Threads(1 if size.backbone_weights < LEAST_WEIGHTS_FOR_THREADS else torch.get_num_threads())

    @staticmethod
    def suits(size: TalkerDimensions) -> bool:
        return size.width % GROUP == size.mlp_width % GROUP == 0 and start_threads()

    def __call__(
        self, rows: torch.Tensor, positions: torch.Tensor, block_tables: torch.Tensor, caches: Sequence[torch.Tensor]
    ) -> torch.Tensor:
        """A prompt may also come as one request for each token, since all keys are stored before any is read."""
        self._threads.adapt()
        return super().__call__(rows, positions, block_tables, caches)

    def _array(self, tensor: torch.Tensor) -> np.ndarray:
        return tensor.numpy().copy()

    def _linear(self, weight: torch.Tensor, bias: torch.Tensor | None) -> Linear:
        return Linear(weight, bias, self.bits)

    def _attention(self, positions: torch.Tensor, block_tables: torch.Tensor, block_size: int) -> Attend:
        places = positions.numpy()
        tables = block_tables.numpy().astype(np.int32).repeat(len(places) // len(block_tables), axis=0)
        return lambda qkv, cache: paged_attention.attend(qkv, as_array(cache), tables, places)

    _add_and_normalise = staticmethod(rowwise.add_and_normalise)
    _rotate = staticmethod(paged_attention.rotate)
    _gelu = staticmethod(rowwise.gelu)
    _gated_silu = staticmethod(rowwise.gated_silu)
