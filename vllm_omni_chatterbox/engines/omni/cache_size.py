"""The talker's KV cache takes what its slots commonly need. Requests that outgrow it are preempted."""

from typing import Any

COMMON_REQUEST_TOKENS = 512
ONE_LONGEST_REQUEST = 1.1


def cached_tokens(slots: int, longest: int, each: int = COMMON_REQUEST_TOKENS) -> int:
    return max(int(ONE_LONGEST_REQUEST * longest), each * slots)


def cache_need(worker: Any) -> int:
    """In bytes."""
    longest = worker.model_config.max_model_len
    one = sum(spec.max_memory_usage_bytes(worker.vllm_config) for spec in worker.get_kv_cache_spec().values())
    return 1 + one * cached_tokens(worker.scheduler_config.max_num_seqs, longest) // longest
