"""`/metrics`, with vLLM's gauges of work in flight put right."""

from collections.abc import Iterator

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector

# A stage reports these at most once a second, and only after a step. So its last report stands while it is idle.
IN_FLIGHT = {
    f"{prefix}:{name}"
    for prefix in ("vllm", "vllm_omni")
    for name in (
        "num_requests_running",
        "num_requests_waiting",
        "num_requests_waiting_by_reason",
        "kv_cache_usage_perc",
    )
}


def exposition(*, engine_is_idle: bool) -> bytes:
    from vllm.v1.metrics.prometheus import get_prometheus_registry  # late: vLLM reads its environment on import

    class Corrected(Collector):
        def collect(self) -> Iterator[Metric]:
            for family in get_prometheus_registry().collect():
                if engine_is_idle and family.name in IN_FLIGHT:
                    family.samples = [sample._replace(value=0) for sample in family.samples]
                yield family

    return generate_latest(Corrected())
