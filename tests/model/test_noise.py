import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.model.noise import HISS_SAMPLES, Noise, token_draws


@pytest.mark.parametrize("purpose", ["mel", "source"])
@given(st.integers(0, 150), st.integers(0, 106))
def test_a_frames_noise_does_not_depend_on_which_others_are_drawn_with_it(purpose, start, count):
    draw = getattr(Noise(3), purpose)
    assert torch.equal(draw(start, start + count), draw(0, 256)[start : start + count])


@given(st.lists(st.tuples(st.integers(-(2**63), 2**64), st.integers(0, 4096)), min_size=1), st.integers(1, 12))
def test_draws_for_a_batch_are_those_of_each_token_alone(rows, count):
    expected = [[Noise(seed).token_draw(start + ahead) for seed, start in rows] for ahead in range(count)]
    assert token_draws(*zip(*rows, strict=True), count).tolist() == expected


def test_the_excitation_is_white_noise_that_differs_by_seed_and_goes_on_past_its_loop():
    frames = 2 * HISS_SAMPLES // 480 + 9
    ours, others = (Noise(seed).source(0, frames) for seed in (3, 4))
    assert torch.equal(
        ours, torch.cat([Noise(3).source(start, min(start + 50, frames)) for start in range(0, frames, 50)])
    )
    likeness = torch.corrcoef(
        torch.stack([each.flatten() for each in (ours, others, ours.roll(1, 0), ours.roll(1, 1))])
    )
    assert (likeness - torch.eye(4)).abs().max() < 0.005
    assert abs(ours.mean()) < 0.005 and abs(ours.std() - 1) < 0.005
