"""What a clip must be to serve as a voice."""

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples, check_clip_size, decode
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

LEAST_SECONDS = 1.0
SILENT_BELOW = 1e-3  # -60 dBFS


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
