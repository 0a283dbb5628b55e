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
from vllm_omni_chatterbox.engines.omni.stage_config import read_stage_config, settings_in
from vllm_omni_chatterbox.settings import Settings

DECODING = "vllm:request_decode_time_seconds"
TOKENS = "vllm:generation_tokens_total"


@contextmanager
def token_time(url: str, tokens_per_step: int) -> Iterator[dict[str, float]]:
    """The seconds from one token of a request to its next, over the requests made within it."""
    figures, names = dict[str, float](), (f"{DECODING}_sum", f"{DECODING}_count", TOKENS)
    with httpx.Client(base_url=url, trust_env=False) as http:
        before = [metric(http, name, 'stage="0"') for name in names]
        yield figures
        seconds, requests, tokens = (
            metric(http, name, 'stage="0"') - was for name, was in zip(names, before, strict=True)
        )
    figures["seconds"] = seconds / (tokens - tokens_per_step * requests)  # the clock starts after the first step


@contextmanager
def talker_step(url: str, folder: Path) -> Iterator[dict[str, float]]:
    """Over the requests made within it. The figures are there when it ends."""
    shapes = layout.used(layout.talker_layout(Weights(locate(folder)).talker_size))
    read = [name for name in shapes if name.startswith((layout.BACKBONE_PREFIX, "speech_head")) and ".wpe." not in name]
    weights = torch.ones(sum(math.prod(shapes[name]) for name in read))
    floors = _reading_times(weights)
    with token_time(url, _default_settings().tokens_per_step) as figures:
        yield figures
    if not torch.cuda.is_available():
        figures.update(weight_bytes=weights.nbytes, floor_seconds=median(floors + _reading_times(weights)))


def _default_settings() -> Settings:
    return Settings.parse(settings_in(read_stage_config(None, {}))[0])


def _reading_times(weights: torch.Tensor) -> list[float]:
    times = []
    for _ in range(15):
        started = time.perf_counter()
        weights.sum()
        times.append(time.perf_counter() - started)
    return times
