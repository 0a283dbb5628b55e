"""The GPU against the CPU, on the demo model's trained weights.

Where there is torch but no vLLM: `pytest --noconftest tests/test_gpu.py`.
"""

from contextlib import contextmanager

import pytest
import torch

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.graphs import cuda_capture
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, Joins, Utterance
from vllm_omni_chatterbox.model.s3gen.watermark import Perth
from vllm_omni_chatterbox.model.speaker.features import log_mel
from vllm_omni_chatterbox.stages.talker.sampler import VOCABULARY, BatchSampler
from vllm_omni_chatterbox.voices.voice import read_built_in_voice

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")

CPU, GPU = torch.device("cpu"), torch.device("cuda")
DEMO = locate("demo")
VOICE = read_built_in_voice(DEMO.others["conds.pt"])
SPEECH = VOICE.talker_tokens.tolist()
# A pitch that is off by 0.01% moves each harmonic's phase, for a distance of up to 0.15. Another seed gives 0.4.
PHASES_ALONE = 0.2


def renderer(device, **options):
    torch.manual_seed(0)
    return Renderer(Weights(DEMO).flow(), Weights(DEMO).hift(), Perth().requires_grad_(False), device, **options)


@pytest.fixture(scope="module")
def tuned():
    made = renderer(GPU, fp16_estimator=True)
    made.use_graphs(cuda_capture())
    return made


def speak(renderer, seeds, chunks):
    """Each seed says another stretch of the voice's own speech, in chunks of these sizes."""
    streams, start = {seed: (Utterance(VOICE.flow, Noise(seed), Joins(), Ending()), []) for seed in seeds}, 0
    for number, size in enumerate(chunks, 1):
        last = number == len(chunks)
        for seed, (utterance, _) in streams.items():
            utterance.extend((20 * SPEECH)[seed + start :][: size + seed * last], last=last)
        results = renderer.render([utterance for utterance, _ in streams.values()])
        for (_, parts), samples in zip(streams.values(), results, strict=True):
            parts.append(samples)
        start += size
    return [torch.cat(parts) for _, parts in streams.values()]


def distance(one, other):
    return float((log_mel(one) - log_mel(other)).abs().mean())


@contextmanager
def no_waiting():
    torch.cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_every_graph_is_captured(caplog):
    assert renderer(GPU, fp16_estimator=True).use_graphs(cuda_capture(), [2]) > 0
    assert "runs eagerly" not in caplog.text


@pytest.mark.parametrize("chunks", [[20, 50, 30], [90], [1100]], ids=["streamed", "whole", "beyond the graphs"])
def test_a_batch_sounds_as_each_row_does_alone_on_the_cpu(tuned, chunks):
    reference = renderer(CPU)
    for seed, ours in enumerate(speak(tuned, range(3), chunks)):
        (expected,) = speak(reference, [seed], chunks)
        assert len(ours) == len(expected)
        assert distance(ours, expected) < PHASES_ALONE


@pytest.mark.parametrize("penalty_last", [False, True])
def test_the_sampler_draws_the_cpus_tokens_without_waiting_for_the_device(penalty_last):
    requests = [
        {"seed": n, "token_limit": 30, "temperature": n % 4 / 2, "repetition_penalty": 1 + n % 3 / 4}
        | {"top_k": 1000 * (n % 2), "min_p": n % 5 / 50, "top_p": 1 - n % 3 / 20}
        for n in range(64)
    ]
    logits = 3 * torch.randn(64, VOCABULARY, generator=torch.Generator().manual_seed(0))
    history, on_gpu = [row.topk(n // 2).indices.tolist() for n, row in enumerate(logits)], logits.to(GPU, copy=True)
    with no_waiting():
        drawn = BatchSampler(requests, GPU, penalty_last=penalty_last).draw(on_gpu, history)
    assert drawn.tolist() == BatchSampler(requests, CPU, penalty_last=penalty_last).draw(logits, history).tolist()


def test_the_talkers_ends_give_the_cpus_rows_and_logits():
    ours, reference, ids = (
        Weights(DEMO).embeddings_and_head().to(GPU),
        Weights(DEMO).embeddings_and_head(),
        torch.arange(60),
    )
    request = (0, 50, VOICE.speaker, VOICE.talker_tokens, 0.7)
    rows = ours.span_rows(ids.to(GPU), *request)
    torch.testing.assert_close(rows.cpu(), reference.span_rows(ids, *request), atol=1e-4, rtol=1e-4)
    step = ids.to(GPU)
    with no_waiting():
        logits = ours.logits(ours.speech_rows(step, step)[:, 0])
    torch.testing.assert_close(logits.cpu(), reference.logits(reference.speech_rows(ids, ids)[:, 0]), atol=1e-4, rtol=0)
