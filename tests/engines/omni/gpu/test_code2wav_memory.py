import weakref
from dataclasses import replace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vllm_omni_chatterbox.engines.omni.gpu import code2wav_memory as memory
from vllm_omni_chatterbox.engines.omni.gpu.code2wav_memory import GB, batch_frames_within, code2wav_bytes
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.layers import prepare
from vllm_omni_chatterbox.model.s3gen.flow import Flow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT
from vllm_omni_chatterbox.model.s3gen.watermark import Perth
from vllm_omni_chatterbox.settings import Settings

ORIGINAL, TURBO = S3GenDimensions(), S3GenDimensions(meanflow=True)
SHALLOW = replace(TURBO, encoder_layers=1, estimator_blocks=1, estimator_mid_groups=0)  # layers reuse their memory


class Peak(TorchDispatchMode):
    """The most bytes that new tensors hold at once."""

    def __init__(self):
        super().__init__()
        self.bytes, self._known, self._new = 0, weakref.WeakSet(), weakref.WeakSet()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self._known.update(storages(args))
        result = operation(*args, **kwargs or {})
        self._new.update(storage for storage in storages(result) if storage not in self._known)
        self.bytes = max(self.bytes, sum(storage.nbytes() for storage in self._new))
        return result


def storages(values):
    return [value.untyped_storage() for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


def test_the_weights_are_counted():
    with torch.device("meta"):
        flow, hift = Flow(TURBO), HiFT(TURBO)
    networks = [flow, hift, Perth(), flow.with_half_estimator().estimator]
    real = sum(weight.nbytes for network in networks for weight in network.parameters())
    assert real <= memory.weight_bytes(TURBO, Settings()) <= 1.05 * real


@pytest.mark.parametrize(("network", "frames"), [("flow", 16 * 1024), ("vocoder", 1)])
def test_a_batchs_tensors_are_counted(network, frames):
    with torch.no_grad(), FakeTensorMode(allow_non_fake_inputs=True):
        if network == "flow":
            prepare(flow := Flow(SHALLOW))
            tokens = torch.zeros(16, 512, dtype=torch.long)
            with Peak() as peak:
                flow.encode(tokens, tokens == 0, half=True)
        else:
            hift, inputs = HiFT(SHALLOW), (torch.full((16,), 128), torch.zeros(16, 128, 80), torch.zeros(16, 128, 480))
            with Peak() as peak:
                hift(*inputs)
    assert peak.bytes <= memory.batch_bytes(SHALLOW, Settings(max_batch_frames=frames)) <= 1.3 * peak.bytes


@pytest.mark.parametrize("size", [ORIGINAL, TURBO])
def test_the_batch_follows_the_budget(size):
    budgets = [tenths * GB // 10 for tenths in range(10, 80)]
    chosen = [batch_frames_within(budget, size, Settings()) for budget in budgets]
    assert chosen == sorted(chosen)
    assert (chosen[0], chosen[-1]) == (2560, 576 * (32 if size.meanflow else 16))
    least = code2wav_bytes(size, Settings(max_batch_frames=1))
    for budget, frames in zip(budgets, chosen, strict=True):
        assert code2wav_bytes(size, Settings(max_batch_frames=frames)) <= max(budget, least)
