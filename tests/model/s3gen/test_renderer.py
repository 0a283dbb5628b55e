import subprocess
import sys
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import assert_same_audio
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.layers import attend
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.onednn import attend_by_head
from vllm_omni_chatterbox.model.s3gen import renderer as renderer_module
from vllm_omni_chatterbox.model.s3gen.batching import Batched, group_rows
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, FlowPrompt, Joins, Utterance
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import load_renderer

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def weights(seeded):
    return Weights(locate(seeded("turbo")))


@pytest.fixture(scope="module")
def renderer(weights):
    return load_renderer(weights, Settings(), CPU)


def utterance(seed, tokens=None, prompt_tokens=30, joins=None, ending=None):
    random = torch.Generator().manual_seed(seed)
    ids = torch.randint(6561, (prompt_tokens + (tokens or 0),), generator=random)
    mel, xvector = torch.randn(2 * prompt_tokens, 80, generator=random), torch.randn(192, generator=random)
    made = Utterance(FlowPrompt(ids[:prompt_tokens], mel, xvector), Noise(seed), joins or Joins(), ending or Ending())
    if tokens:
        made.extend(ids[prompt_tokens:].tolist(), last=True)
    return made


def mixed_batch():
    return [utterance(0, 20), utterance(1, 23, prompt_tokens=25), utterance(2, 17, prompt_tokens=38), utterance(3, 1)]


def replaying(run):
    """As a CUDA graph does: no arguments, and the same output tensor each time."""
    output = run()
    return lambda: output.copy_(run())


def test_a_row_does_not_depend_on_its_neighbours(renderer):
    for together, alone in zip(renderer.render(mixed_batch()), mixed_batch(), strict=True):
        assert_same_audio(together, renderer.render([alone])[0], 1e-3)


def test_buckets_give_what_eager_gives_however_they_were_used_before(weights, renderer, monkeypatch):
    monkeypatch.setattr(renderer_module, "GRAPH_FLOW_FRAMES", (96, 128))
    monkeypatch.setattr(renderer_module, "GRAPH_VOCODER_FRAMES", (32, 64))
    replays = []

    def counting(run):
        replay = replaying(run)
        return lambda: replays.append(1) or replay()

    bucketed = load_renderer(weights, Settings(), CPU)
    assert bucketed.use_graphs(counting) == 4 * 4 * 2
    too_long = [lambda: [utterance(9, 80)]]
    for make in [mixed_batch, lambda: [utterance(5, 30)], lambda: [utterance(6, 18)], mixed_batch, *too_long]:
        replays.clear()
        for ours, eager in zip(bucketed.render(make()), renderer.render(make()), strict=True):
            assert_same_audio(ours, eager, 1e-3)
        assert bool(replays) == (make not in too_long)


def failing(run):
    raise RuntimeError("out of memory")


def frozen(run):
    output = run()
    return lambda: output


@pytest.mark.parametrize("capture", [failing, frozen])
def test_a_bad_graph_is_reported_and_not_used(capture, caplog):
    batched = Batched("doubler", lambda lengths, x: 2 * x, CPU)
    batched.add_buckets([(2, 8)], lambda length: (torch.randn(length),), capture)
    assert "doubler runs eagerly" in caplog.text
    assert batched([(torch.ones(3),)]).tolist() == [[2, 2, 2]]


@pytest.mark.parametrize("padded", [False, True])
def test_attention_by_head_is_attention(padded):
    query, key, value = torch.randn(3, 2, 450, 128, generator=torch.Generator().manual_seed(0))
    mask = torch.zeros(2, 1, 1, 450)
    mask[1, ..., 420:] = -torch.inf
    arguments = (query[:, 7:], key, value, 2, mask if padded else None)
    torch.testing.assert_close(attend_by_head(*arguments), attend(*arguments))


def test_a_half_precision_estimator_stays_close(weights, renderer):
    half = renderer_module.Renderer(weights.flow(), weights.hift(), None, CPU, fp16_estimator=True)
    rows = [each.flow_row() for each in mixed_batch()]
    for ours, exact in zip(half.solve(rows), renderer.solve(rows), strict=True):
        assert ours.dtype == torch.float32
        assert 0 < (ours - exact).abs().max() < 0.05


@pytest.mark.parametrize("damage", [lambda mel: mel * torch.nan, lambda mel: mel[:, :40]])
def test_a_faulty_row_fails_alone(renderer, damage):
    batch = mixed_batch()
    object.__setattr__(batch[1]._prompt, "mel", damage(batch[1]._prompt.mel))
    results = renderer.render(batch)
    assert [isinstance(result, Exception) for result in results] == [False, True, False, False]
    assert_same_audio(results[0], renderer.render(mixed_batch()[:1])[0], 1e-3)


@settings(max_examples=25)
@given(
    st.lists(st.integers(0, 12), max_size=4),
    st.integers(0, 6),
    st.builds(Joins, st.sampled_from([0, 3, 25]), st.sampled_from([0, 8, 30])),
    st.sampled_from([Ending(), Ending(added_silence_tokens=3), Ending(drops_last_token=True)]),
)
def test_any_chunking_gives_the_whole_length(renderer, chunks, last, joins, ending):
    stream, total = utterance(0, joins=joins, ending=ending), 0
    sizes = [1, *chunks, last]
    for number, size in enumerate(sizes, 1):
        stream.extend([7] * size, last=number == len(sizes))
        total += len(renderer.render([stream])[0])
    assert total == ending.count_samples(sum(sizes))


@given(st.lists(st.integers(1, 3000), max_size=30), st.integers(1, 8192))
def test_groups_hold_every_row_once_within_the_budget(lengths, budget):
    groups = list(group_rows(dict(enumerate(lengths)), budget, 8))
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        assert len(group) == 1 or (len(group) <= 8 and len(group) * max(lengths[i] for i in group) <= budget)


@given(st.lists(st.integers(0, 300), min_size=2, max_size=5).map(sorted))
def test_noise_does_not_depend_on_how_it_is_asked_for(cuts):
    pieces = [Noise(3).mel(start, end) for start, end in pairwise(cuts)]
    assert torch.equal(torch.cat(pieces), Noise(3).mel(0, 300)[cuts[0] : cuts[-1]])


def test_code2wav_needs_only_torch_torchaudio_and_safetensors():
    barred = "vllm vllm_omni s3tokenizer tokenizers transformers av soxr librosa perth pydantic regex"
    code = f"""
import runpy, sys
sys.modules.update(dict.fromkeys({barred.split()}))
sys.argv = ["code2wav", "--size", "tiny", "--rows", "1", "2", "--repeats", "1"]
runpy.run_module("benchmarks.code2wav", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "agree" in result.stdout
