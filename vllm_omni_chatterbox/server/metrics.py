"""What `/metrics` says of whole requests. vLLM-Omni's own figures count each segment."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from prometheus_client import Counter, Gauge, Histogram

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE

_RATIO_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

FIRST_AUDIO = Histogram("chatterbox_first_audio_seconds", "From arrival to first audio", buckets=_RATIO_BUCKETS)
REAL_TIME_FACTOR = Histogram("chatterbox_real_time_factor", "Seconds taken per second of audio", buckets=_RATIO_BUCKETS)
AUDIO_SECONDS = Counter("chatterbox_audio_seconds", "Audio made")
QUEUE_DEPTH = Gauge("chatterbox_queue_depth", "Requests admitted and not yet answered in full")
REFUSALS = Counter("chatterbox_refusals", "Requests refused", ["reason"])

REFUSALS.labels("queue_full")  # so that a dashboard finds the series before the first refusal


async def measured(chunks: AsyncGenerator[Samples, None], arrival: float) -> AsyncGenerator[Samples, None]:
    seconds = 0.0
    async with aclosing(chunks):
        async for chunk in chunks:
            if not seconds:
                FIRST_AUDIO.observe(time.monotonic() - arrival)
            seconds += len(chunk) / SAMPLE_RATE
            AUDIO_SECONDS.inc(len(chunk) / SAMPLE_RATE)
            yield chunk
    if seconds:
        REAL_TIME_FACTOR.observe((time.monotonic() - arrival) / seconds)
