"""What a GPU runs, as far as a CPU can: 16 bits, Triton's interpreter, and a stand-in for FlashAttention."""

import runpy
from functools import partial
from itertools import pairwise

import pytest
import torch
from torch.nn import functional as F

from tests.model.s3gen.rows import CPU, mixed_batch
from tests.support import assert_same_audio
from vllm_omni_chatterbox.engines.omni.code2wav.flash_attention import load_attention, version_2, version_3
from vllm_omni_chatterbox.model.s3gen.hift import snake
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer

HALF = {"fp16_estimator": True, "fp16_encoder": True}
SNAKE_KERNEL = "vllm_omni_chatterbox.kernels.snake"


def varlen(q, k, v, max_seqlen_q, cu_seqlens_q, max_seqlen_k, cu_seqlens_k=None, seqused_k=None, **options):
    """What vLLM's `flash_attn_varlen_func` does, and demands."""
    offsets = seqused_k if cu_seqlens_k is None else cu_seqlens_k
    assert (cu_seqlens_k is None) != (seqused_k is None) and (seqused_k is None or options["fa_version"] == 3)
    assert offsets.dtype == cu_seqlens_q.dtype == torch.int32 and offsets.is_contiguous()
    assert q.dtype == torch.float16 and q.stride(-1) == 1
    output = torch.full_like(q, torch.nan)
    for row, (start, end) in enumerate(pairwise(cu_seqlens_q.tolist())):
        keys = (row, slice(offsets[row])) if cu_seqlens_k is None else slice(offsets[row], offsets[row + 1])
        assert end - start <= max_seqlen_q and len(k[keys]) <= max_seqlen_k
        by_head = (x.transpose(0, 1) for x in (q[start:end], k[keys], v[keys]))
        output[start:end] = F.scaled_dot_product_attention(*by_head).transpose(0, 1)
    return output


def tuned(weights, **options):
    return Renderer(weights.flow(), weights.hift(), None, CPU, **options)


def mel_error(ours, plain):
    rows = [each.flow_row() for each in mixed_batch()]
    with torch.inference_mode():
        mels, expected = torch.cat(ours.solve(rows)), torch.cat(plain.solve(rows))
    assert mels.dtype == torch.float32
    return float((mels - expected).abs().max())


def test_a_16_bit_flow_stays_close(weights, renderer, caplog):
    estimator_alone, both = tuned(weights, fp16_estimator=True), tuned(weights, **HALF)
    for ours, other in ((estimator_alone, renderer), (both, renderer), (both, estimator_alone)):
        assert 0 < mel_error(ours, other) < 0.05
    assert not caplog.records


@pytest.mark.parametrize("version", [version_2, version_3])
def test_attention_by_lengths_gives_what_masks_give(weights, renderer, version, caplog):
    calls = []
    kernel = partial(version, lambda *args, **options: calls.append(1) or varlen(*args, **options))
    ours = tuned(weights, **HALF, attention=lambda: kernel)
    calls.clear()
    assert mel_error(ours, renderer) < 0.05
    assert calls and not caplog.records


def ignoring_lengths():
    return lambda lengths, frames: version_3(varlen, torch.full_like(lengths, frames), frames)


def forgetting_the_shortest_row():
    def attention(lengths, frames):
        attend = version_3(varlen, lengths, frames)
        return lambda *inputs: attend(*inputs) * torch.where(lengths == 1, 0.98, 1)[:, None, None].half()

    return attention


def ignoring_padding():
    return lambda x, alpha, lengths: snake(x, alpha, None)


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"attention": ignoring_lengths}, "without flash_attention"),
        ({"attention": forgetting_the_shortest_row}, "without flash_attention"),
        ({"attention": lambda: __import__("absent")}, "No module named 'absent'"),
        ({"snake": ignoring_padding}, "without fused_snake"),
    ],
)
def test_a_wrong_or_missing_kernel_is_reported_and_not_used(weights, options, warning, caplog):
    ours, plain = (tuned(weights, fp16_estimator=True, **each).render(mixed_batch()[:2]) for each in (options, {}))
    assert warning in caplog.text
    assert all(map(torch.equal, ours, plain))


def test_vllm_still_takes_the_call(monkeypatch):
    """Through vLLM's own Python, down to the compiled operator."""
    pytest.importorskip("vllm")
    from importlib.util import find_spec

    folder = find_spec("vllm").submodule_search_locations[0]
    flash = runpy.run_path(f"{folder}/vllm_flash_attn/flash_attn_interface.py")
    names = load_attention.__code__.co_names
    assert {name for name in names if "fa_" in name or "varlen" in name} <= flash.keys()
    x = torch.randn(2, 8, 32).half()
    for version, library, operator, outputs in ((version_2, "fa2", "varlen_fwd", 2), (version_3, "fa3", "fwd", 4)):
        namespace = getattr(torch.ops, f"_vllm_{library}_C")
        monkeypatch.setattr(namespace, operator, lambda q, *_, outputs=outputs: [q] * outputs, raising=False)
        assert torch.equal(version(flash["flash_attn_varlen_func"], torch.tensor([8, 3]), 8)(x, x, x, 2), x)


@pytest.mark.parametrize(
    ("layer", "warning"),
    [("decoder.estimator.final_proj", "without fp16_estimator"), ("encoder.embed.out.0", "without fp16_encoder")],
)
def test_weights_that_overflow_16_bits_stay_in_float32(weights, layer, warning, caplog):
    flow = weights.flow()
    flow.get_submodule(layer).weight.data = 1e6 * flow.get_submodule(layer).weight
    assert Renderer(flow, weights.hift(), None, CPU, **HALF).solve([mixed_batch()[0].flow_row()])[0].isfinite().all()
    assert warning in caplog.text


def test_a_chunk_that_overflows_is_redone_in_float32_and_its_neighbours_are_not(weights, caplog):
    def batch():
        utterances = mixed_batch()
        utterances[1]._prompt.mel[3, 3] = 1e5
        return utterances

    half = tuned(weights, **HALF)
    ours = half.render(batch())
    assert "redone in float32" in caplog.text
    assert_same_audio(ours[1], tuned(weights).render(batch()[1:2])[0], 1e-3)
    assert_same_audio(ours[0], half.render(mixed_batch())[0], 1e-3)


@pytest.mark.parametrize("capability", [75, 90])
def test_the_fused_snake_compiles_with_an_exact_sine(capability):
    triton = pytest.importorskip("triton")
    module = runpy.run_module(SNAKE_KERNEL)
    types = {"x": "*fp32", "alpha": "*fp32", "lengths": "*i64", "output": "*fp32", "row_size": "i32", "channels": "i32"}
    source = triton.compiler.ASTSource(
        module["snake_block"], types | {"block": "constexpr"}, {"block": module["BLOCK"]}
    )
    compiled = triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", capability, 32))
    assert compiled.asm["cubin"] and "sin.approx" not in compiled.asm["ptx"]


def test_the_fused_snake_is_the_plain_one(weights, monkeypatch, caplog):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    fused_snake = runpy.run_module(SNAKE_KERNEL)["fused_snake"]
    x, alpha, lengths = 30 * torch.randn(3, 24, 101).mT, torch.randn(24), torch.tensor([101, 1, 50])
    x[2, 60] = torch.nan  # in the padding
    torch.testing.assert_close(fused_snake(x, alpha, lengths), snake(x, alpha, lengths))
    ours, plain = (tuned(weights, snake=load).render(mixed_batch()[3:]) for load in (lambda: fused_snake, None))
    assert_same_audio(ours[0], plain[0], 1e-4)
    assert not caplog.records and not torch.equal(ours[0], plain[0])
