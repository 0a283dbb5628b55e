"""What a clip must be to serve as a voice."""

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples, check_clip_size, decode
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

LEAST_SECONDS = 1.0
SILENT_BELOW = 1e-3  # -60 dBFS
LONGEST_QUIET_START_SECONDS = 3
QUIET_BELOW = 0.1  # of the clip's speech level: 20 dB down
_FRAME = SAMPLE_RATE // 50
_LEAD_FRAMES = 10  # kept before the first loud frame, for a soft first sound


def decode_reference(data: bytes) -> Samples:
    check_clip_size(len(data))
    samples = decode(data, SAMPLE_RATE)
    check_reference(samples)
    return samples


def check_reference(samples: Samples, least_seconds: float = LEAST_SECONDS) -> None:
    if (seconds := len(samples) / SAMPLE_RATE) < least_seconds:
        raise ValueError(f"the clip is too short: {seconds:.2f} s, where a voice needs {least_seconds:g} s or more")
    if not np.isfinite(samples).all():
        raise ValueError("the clip holds samples that are not finite")
    if np.ptp(samples) < 2 * SILENT_BELOW:
        raise ValueError("the clip is silent")


def from_first_speech(samples: Samples) -> Samples:
    """The prompts come from a clip's first seconds, so a long start of silence or room noise is skipped."""
    frames = samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
    if len(samples) <= LONGEST_QUIET_START_SECONDS * SAMPLE_RATE or not np.isfinite(samples).all():
        return samples
    levels = frames.std(axis=1)
    # The level that a whole second reaches, which a click or a knock does not set.
    is_loud = levels > QUIET_BELOW * np.sort(levels)[-50]
    lasts = np.convolve(is_loud, np.ones(15), "full")[14:] >= 8  # for half of the next 0.3 s
    onset = int(np.argmax(is_loud & lasts))
    if onset * _FRAME <= LONGEST_QUIET_START_SECONDS * SAMPLE_RATE:
        return samples
    samples = samples[(onset - _LEAD_FRAMES) * _FRAME :]
    return samples[int(np.argmax(np.abs(samples) > SILENT_BELOW)) :]
