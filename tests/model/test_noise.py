import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.model.noise import Noise


@pytest.mark.parametrize("purpose", ["mel", "source"])
@given(st.integers(0, 150), st.integers(0, 106))
def test_a_frames_noise_does_not_depend_on_which_others_are_drawn_with_it(purpose, start, count):
    draw = getattr(Noise(3), purpose)
    assert torch.equal(draw(start, start + count), draw(0, 256)[start : start + count])
