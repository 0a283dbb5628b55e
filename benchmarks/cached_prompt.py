"""The alternative to a shorter voice prompt, kept to be measured against it: the prompt's keys and values, cached.

The encoder still reads the whole prompt. The estimator runs on the new frames and the prompt's last few.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any
from unittest.mock import patch

import torch
from torch.nn import functional as F

from vllm_omni_chatterbox.model.layers import attend
from vllm_omni_chatterbox.model.s3gen.estimator import Attention
from vllm_omni_chatterbox.model.s3gen.flow import Flow, FlowRow

LIVE_FRAMES = 10  # of the prompt, for the convolutions to look back on


@contextmanager
def cached_prompt(flow: Flow, prompt_alone: FlowRow) -> Iterator[int]:
    """Within it, `flow` solves single rows that begin with this prompt. It gives the cache's size in bytes."""
    cached, cut, solve = [], len(prompt_alone.prompt_mel) - LIVE_FRAMES, flow._solve

    def record(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *rest: Any) -> torch.Tensor:
        cached.append((key[:, :cut].clone(), value[:, :cut].clone()))
        return attend(query, key, value, *rest)

    with _attending(flow, record):
        flow(None, *(part[None] for part in prompt_alone))
    in_order = cycle(cached)

    def reuse(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, *rest: Any) -> torch.Tensor:
        keys, values = next(in_order)
        return attend(query, torch.cat([keys, key], dim=1), torch.cat([values, value], dim=1), *rest)

    def solve_new_frames(state: torch.Tensor, conditions: torch.Tensor, *_: Any) -> torch.Tensor:
        return F.pad(solve(state[:, cut:], conditions[:, cut:], None, LIVE_FRAMES), (0, 0, cut, 0))

    with _attending(flow, reuse), patch.object(flow, "_solve", solve_new_frames):
        yield sum(keys.nbytes + values.nbytes for keys, values in cached)


@contextmanager
def _attending(flow: Flow, function: Any) -> Iterator[None]:
    with ExitStack() as stack:
        for layer in flow.modules():
            if isinstance(layer, Attention):
                stack.enter_context(patch.object(layer, "attend", function))
        yield
