"""A server's talker step, beside the time that this CPU needs just to read the talker's float32 weights."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import torch

from benchmarks.harness import metric
from vllm_omni_chatterbox.checkpoint import layout
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights

STEPS = "vllm:inter_token_latency_seconds"


@contextmanager
def talker_step(url: str, folder: Path) -> Iterator[dict[str, float]]:
    """Over the requests made within it. The figures are there when it ends."""
    shapes = layout.used(layout.talker_layout(Weights(locate(folder)).talker_size))
    read = [name for name in shapes if name.startswith((layout.BACKBONE_PREFIX, "speech_head")) and ".wpe." not in name]
    weights, figures = torch.ones(sum(math.prod(shapes[name]) for name in read)), dict[str, float]()
    with httpx.Client(base_url=url, trust_env=False) as http:
        floors, seconds, count = _reading_times(weights), metric(http, f"{STEPS}_sum"), metric(http, f"{STEPS}_count")
        yield figures
        figures["seconds"] = (metric(http, f"{STEPS}_sum") - seconds) / (metric(http, f"{STEPS}_count") - count)
    if not torch.cuda.is_available():
        figures.update(weight_bytes=weights.nbytes, floor_seconds=median(floors + _reading_times(weights)))


def _reading_times(weights: torch.Tensor) -> list[float]:
    times = []
    for _ in range(15):
        started = time.perf_counter()
        weights.sum()
        times.append(time.perf_counter() - started)
    return times
