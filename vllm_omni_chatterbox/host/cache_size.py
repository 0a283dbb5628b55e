"""The talker's KV cache takes what its slots commonly need. Requests that outgrow it are preempted."""

from typing import Any

COMMON_REQUEST_TOKENS = 512
ONE_LONGEST_REQUEST = 1.1


def cache_need(worker: Any) -> int:
    """In bytes."""
    longest = sum(spec.max_memory_usage_bytes(worker.vllm_config) for spec in worker.get_kv_cache_spec().values())
    common = COMMON_REQUEST_TOKENS * worker.scheduler_config.max_num_seqs / worker.model_config.max_model_len
    return 1 + int(longest * max(ONE_LONGEST_REQUEST, common))
