import subprocess
import sys
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.model.s3gen.rows import mixed_batch, utterance
from tests.support import assert_same_audio
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, Joins
from vllm_omni_chatterbox.model.steps import Task


def test_a_row_does_not_depend_on_its_neighbours(renderer):
    for together, alone in zip(renderer.render(mixed_batch()), mixed_batch(), strict=True):
        assert_same_audio(together, renderer.render([alone])[0], 1e-3)


def test_a_batch_that_is_set_aside_after_every_step_gives_the_same_samples(renderer):
    tasks, steps = [Task(renderer.render_in_steps(rows)) for rows in (mixed_batch()[:2], mixed_batch()[2:])], 0
    while not all(task.done for task in tasks):
        steps += 1
        for task in tasks:
            with torch.inference_mode():
                task.advance(0)
    assert steps > 15
    expected = renderer.render(mixed_batch()[:2]) + renderer.render(mixed_batch()[2:])
    assert all(map(torch.equal, tasks[0].result + tasks[1].result, expected))
    assert not torch.is_inference_mode_enabled()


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


@given(st.lists(st.integers(0, 300), min_size=2, max_size=5).map(sorted))
def test_noise_does_not_depend_on_how_it_is_asked_for(cuts):
    pieces = [Noise(3).mel(start, end) for start, end in pairwise(cuts)]
    assert torch.equal(torch.cat(pieces), Noise(3).mel(0, 300)[cuts[0] : cuts[-1]])


def test_code2wav_needs_only_torch_and_safetensors():
    barred = "vllm vllm_omni torchaudio tokenizers transformers av soxr librosa perth pydantic regex"
    code = f"""
import runpy, sys, torch
torch.set_num_threads(1)
sys.modules.update(dict.fromkeys({barred.split()}))
import vllm_omni_chatterbox.model.s3gen.renderer
del sys.modules["pydantic"], sys.modules["regex"]  # the benchmark builds its weights with checkpoint/, which has these
sys.argv = ["code2wav", "--size", "tiny", "--rows", "2", "--tokens", "20", "--repeats", "1"]
runpy.run_module("benchmarks.code2wav", run_name="__main__")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "agree" in result.stdout
