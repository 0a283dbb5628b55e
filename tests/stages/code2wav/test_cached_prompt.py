import pytest
import torch

from tests.model.s3gen.rows import CPU, utterance
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, Joins, Utterance
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav import cached_prompt
from vllm_omni_chatterbox.stages.code2wav.loading import load_renderer


@pytest.fixture(autouse=True)
def inference():
    with torch.inference_mode():
        yield


def renderer(model, **settings):
    return load_renderer(Weights(locate(model)), Settings(watermark=False, flow_steps=3, **settings), CPU)


def test_it_is_nearer_to_the_whole_prompt_than_the_part_that_it_solves_again_is(clips):
    voice = Model("demo").voices.find(clips[0]).voice
    spoken = Utterance(voice.flow, Noise(1), Joins(), Ending())
    spoken.extend(voice.flow.tokens[20:60].tolist(), last=True)
    row, left_out = spoken.flow_row(), len(voice.flow.tokens) - cached_prompt.LIVE_TOKENS
    short = row._replace(
        tokens=row.tokens[left_out:], prompt_mel=row.prompt_mel[2 * left_out :], noise=row.noise[2 * left_out :]
    )
    (exact, uncached), (cached,) = (
        renderer("demo").solve([row, short]),
        renderer("demo", cached_prompt=True).solve([row]),
    )
    assert 0 < (cached - exact).abs().mean() < 0.6 * (uncached - exact).abs().mean()


@pytest.mark.parametrize("model", ["turbo", "original"])
def test_a_voice_is_solved_once_within_a_bound_and_sounds_the_same_whoever_came_first(seeded, model, monkeypatch):
    def batch():
        return [utterance(0, 9, 40), utterance(1, 7, 40), utterance(2, 5, 10)]  # the last is all solved again

    first, solves = renderer(seeded(model), cached_prompt=True), []
    expected, solve = first.render(batch()), cached_prompt.CachedPromptSolver._solve
    monkeypatch.setattr(cached_prompt.CachedPromptSolver, "_solve", lambda *given: solves.append(1) or solve(*given))
    assert all(map(torch.equal, first.render(batch()), expected))
    assert len(solves) == 3

    one_voice = first._solver._voices.currsize // 2
    for room, voices in (one_voice, 1), (one_voice - 1, 0):
        monkeypatch.setattr(cached_prompt, "MOST_BYTES", room)
        cramped = renderer(seeded(model), cached_prompt=True)
        assert all(
            map(
                torch.equal,
                [cramped.render([each])[0] for each in batch()[1::-1]],
                [first.render([each])[0] for each in batch()[1::-1]],
            )
        )
        assert len(cramped._solver._voices) == voices


def test_a_gpu_takes_a_short_prompt_in_its_place():
    cached = Settings(cached_prompt=True)
    assert [cached.flow_prompt_tokens_on(device) for device in ("cpu", "cuda")] == [250, 75]
    assert Settings().flow_prompt_tokens_on("cuda") == 250
