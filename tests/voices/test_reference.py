import io
import wave

import numpy as np
import pytest

from tests.support import RATE, synthetic_clip
from vllm_omni_chatterbox.audio.decode import decode
from vllm_omni_chatterbox.voices.reference import decode_reference, from_first_speech

SPEECH = decode(synthetic_clip(6, 1), RATE)


def stereo(left, right):
    with wave.open(file := io.BytesIO(), "wb") as clip:
        clip.setparams((2, 2, RATE, 0, "NONE", ""))
        clip.writeframes((np.stack([left, right], axis=1) * 32768).round().astype("<i2").tobytes())
    return file.getvalue()


def noise(seconds, dbfs):
    return np.random.default_rng(0).normal(0, 10 ** (dbfs / 20), seconds * RATE).astype(np.float32)


@pytest.mark.parametrize("gain", [-1, -0.97, -0.6])
def test_channels_that_cancel_keep_their_speech(gain):
    np.testing.assert_allclose(decode_reference(stereo(SPEECH, gain * SPEECH)), SPEECH, atol=1e-4)


@pytest.mark.parametrize("right", [SPEECH, 0 * SPEECH, SPEECH[::-1]], ids=["same", "silent", "unrelated"])
def test_other_stereo_is_the_mean_of_its_channels(right):
    np.testing.assert_allclose(decode_reference(stereo(SPEECH, right)), (SPEECH + right) / 2, atol=1e-4)


@pytest.mark.parametrize(("dbfs", "gain"), [(-62, 1), (-48, 1), (-80, 0.03)])
@pytest.mark.parametrize("click", [0, 0.9])
def test_a_start_of_room_noise_is_skipped(dbfs, gain, click):
    start = noise(12, dbfs)
    start[RATE : RATE + 200 : 2] += click
    kept = from_first_speech(np.concatenate([start, gain * SPEECH]))
    assert len(SPEECH) - RATE / 10 <= len(kept) <= len(SPEECH) + RATE / 4


@pytest.mark.parametrize("start", [noise(0, -62), noise(2, -62), 0.3 * SPEECH], ids=["none", "short", "soft speech"])
def test_an_ordinary_clip_is_left_whole(start):
    clip = np.concatenate([start, SPEECH])
    assert from_first_speech(clip) is clip
