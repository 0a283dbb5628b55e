import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from vllm_omni_chatterbox import InvalidRequest
from vllm_omni_chatterbox.engines.embedded.devices import _trial_logits, find_device, place_talker
from vllm_omni_chatterbox.engines.embedded.talker import CPU
from vllm_omni_chatterbox.kernels.transformer import CpuTransformer
from vllm_omni_chatterbox.model.t3.transformer import Transformer
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.testing.parity import TOLERANCE, relative_error


@pytest.mark.parametrize("name", ["original", "turbo"])
def test_without_compiled_loops_the_plain_transformer_gives_the_same_logits(seeded, name, monkeypatch):
    model, exact = Model(seeded(name)), Settings(fp16_talker=False)
    compiled = place_talker(model, exact, CPU)
    monkeypatch.setattr(CpuTransformer, "suits", lambda _: False)
    plain = place_talker(model, exact, CPU)
    assert (type(compiled.transformer), type(plain.transformer)) == (CpuTransformer, Transformer)
    plain._caches = [torch.full((99, *cache.shape[1:]), torch.nan) for cache in plain._caches]  # as a failed row leaves
    assert relative_error(_trial_logits(model, plain), _trial_logits(model, compiled)) <= TOLERANCE


@pytest.mark.own_engine
def test_a_gpu_without_float64_is_found_and_used_and_a_part_that_it_gets_wrong_runs_on_the_cpu(seeded):
    words = [sys.executable, Path(__file__).with_name("pretend_gpu.py"), seeded("original"), "rsqrt", "mish"]
    facts = json.loads(subprocess.check_output(words))
    assert {fault: list(found["left_out"]) for fault, found in facts.items()} == {
        "": [],
        "rsqrt": ["the GPU for the talker"],
        "mish": ["the GPU for code2wav"],
    }
    assert "it runs on the CPU" in facts["mish"]["left_out"]["the GPU for code2wav"]
    assert [[each in found["used"] for each in ("rsqrt", "mish")] for found in facts.values()] == [
        [True, True],
        [False, True],
        [True, False],
    ]
    assert max(found["error"] for found in facts.values()) < 0.02


@pytest.mark.parametrize(
    ("name", "found"),
    [("auto", "cuda"), ("cpu", "cpu"), ("rocm", "cuda"), ("cuda:1", "cuda:1"), ("cuda:2", None), ("mps", None)],
)
def test_a_named_device_must_be_there(monkeypatch, name, found):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)
    if found:
        assert find_device(name) == torch.device(found)
    else:
        with pytest.raises(InvalidRequest, match=name):
            find_device(name)
