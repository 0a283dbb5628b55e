"""vLLM's and vLLM-Omni's metrics, kept apart for each engine of a server."""

from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.registry import Collector

from vllm_omni_chatterbox.engines.omni.patches import take_collectors

# A stage reports these at most once a second, and only after a step. So its last report stands while it is idle.
IN_FLIGHT = ("num_requests_running", "num_requests_waiting", "num_requests_waiting_by_reason", "kv_cache_usage_perc")

_shared: list[Collector] = []  # vLLM-Omni's, which tell the engines apart by their folders


class EngineMetrics:
    """Make it right after the engine's start, since the next start would drop its collectors."""

    def __init__(self, folder: str, name: str) -> None:
        self._folder, self._name, self._own = folder, name, take_collectors("vllm:")
        _shared.extend(take_collectors("vllm_omni:"))

    def collect(self, *, is_idle: bool) -> Iterator[Metric]:
        for family in (family for collector in (*self._own, *_shared) for family in collector.collect()):
            zero = is_idle and family.name.partition(":")[2] in IN_FLIGHT
            family.samples = [
                sample._replace(labels=sample.labels | {"model_name": self._name}, value=0 if zero else sample.value)
                for sample in family.samples
                if sample.labels.get("model_name") in (None, self._name, self._folder)
            ]
            yield family
