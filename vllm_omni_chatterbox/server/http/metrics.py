"""What `/metrics` says of whole requests and of the models. An engine's own figures count each segment."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prometheus_client import REGISTRY, Counter, Gauge, Histogram, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from vllm_omni_chatterbox.runtime.resident import Resident

_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

FIRST_AUDIO = Histogram("chatterbox_first_audio_seconds", "From arrival to first audio", ["model"], buckets=_BUCKETS)
REAL_TIME_FACTOR = Histogram("chatterbox_real_time_factor", "Seconds per second of audio", ["model"], buckets=_BUCKETS)
AUDIO_SECONDS = Counter("chatterbox_audio_seconds", "Audio made", ["model", "key"])
QUEUE_DEPTH = Gauge("chatterbox_queue_depth", "Requests admitted and not yet answered in full")
REFUSALS = Counter("chatterbox_refusals", "Requests refused", ["reason"])
OUTCOMES = Counter("chatterbox_requests", "Requests that have ended", ["outcome", "model", "key"])


def begin_series(model: str) -> None:
    """So that a dashboard finds each series before its first event."""
    REFUSALS.labels("queue_full"), FIRST_AUDIO.labels(model), REAL_TIME_FACTOR.labels(model)
    AUDIO_SECONDS.labels(model, "")
    for outcome in ("ok", "client_left", "synthesis_failed"):
        OUTCOMES.labels(outcome, model, "")


def exposition(residents: Sequence[Resident]) -> bytes:
    return generate_latest(_Everything(residents))


@dataclass
class _Everything(Collector):
    residents: Sequence[Resident]

    def collect(self) -> Iterator[Metric]:
        loaded = GaugeMetricFamily("chatterbox_model_loaded", "Whether its engine is loaded", labels=["model"])
        loads = CounterMetricFamily("chatterbox_model_loads", "Starts of its engine", labels=["model"])
        left_out = GaugeMetricFamily("chatterbox_speedup_left_out", "Speed-ups not in use", labels=["speedup", "model"])
        of_engines: dict[str, Metric] = {}  # Prometheus refuses a family that is listed twice
        for resident in self.residents:
            name, engine = resident.runtime.name, resident.runtime.engine
            loaded.add_metric([name], resident.is_loaded)
            loads.add_metric([name], resident.loads)
            for speedup in list(engine.left_out):
                left_out.add_metric([speedup, name], 1)
            for family in engine.metrics():
                if (first := of_engines.setdefault(family.name, family)) is not family:
                    first.samples += family.samples
        yield from (*REGISTRY.collect(), loaded, loads, left_out, *of_engines.values())
