"""What `/metrics` says of whole requests. vLLM-Omni's own figures count each segment."""

from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from vllm_omni_chatterbox.model import left_out

_RATIO_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

FIRST_AUDIO = Histogram("chatterbox_first_audio_seconds", "From arrival to first audio", buckets=_RATIO_BUCKETS)
REAL_TIME_FACTOR = Histogram("chatterbox_real_time_factor", "Seconds taken per second of audio", buckets=_RATIO_BUCKETS)
AUDIO_SECONDS = Counter("chatterbox_audio_seconds", "Audio made")
QUEUE_DEPTH = Gauge("chatterbox_queue_depth", "Requests admitted and not yet answered in full")
REFUSALS = Counter("chatterbox_refusals", "Requests refused", ["reason"])
OUTCOMES = Counter("chatterbox_requests", "Requests that have ended", ["outcome"])


class _LeftOut(Collector):
    def collect(self) -> Iterator[Metric]:
        gauge = GaugeMetricFamily(
            "chatterbox_speedup_left_out", "Speed-ups that failed their check", labels=["speedup"]
        )
        for name in list(left_out.REASONS):
            gauge.add_metric([name], 1)
        yield gauge


REGISTRY.register(_LeftOut())

# So that a dashboard finds each series before its first event.
REFUSALS.labels("queue_full")
for _outcome in ("ok", "client_left", "synthesis_failed"):
    OUTCOMES.labels(_outcome)
