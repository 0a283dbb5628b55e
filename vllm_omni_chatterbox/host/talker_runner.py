"""Makes several tokens in one engine step. vLLM's Python for a step takes far longer than a GPU needs for a token."""

import logging
from collections.abc import Callable
from functools import cached_property
from typing import Any

import torch

from vllm_omni_chatterbox.host.patches import TalkerRunnerHooks
from vllm_omni_chatterbox.model.constants import END_OF_SPEECH
from vllm_omni_chatterbox.settings import Settings

logger = logging.getLogger(__name__)

TOLERANCE = 0.05  # relative; the same batch runs the same kernels, and a graph that read stale input is far off

Shape = tuple[int, bool]  # the rows after padding, and whether the step held a prompt
Place = tuple[str, int]  # a request, and how many of its tokens are in the cache


class SeveralTokensRunner(TalkerRunnerHooks):
    """Comes before vLLM-Omni's runner. After each of its steps, the talker goes on alone into reserved slots.

    The first time that a shape of batch comes up, it keeps only the logits of one such pass. The next
    ordinary step must give the same, or it stays with ordinary steps. If the batch has changed by then, it tries
    again: other kernels round differently, and in 16 bits strong guidance takes that past the tolerance.
    """

    model: Any
    model_config: Any
    input_batch: Any
    use_async_scheduling: bool
    passes_are_queued = True  # on a GPU, where they are quick, and a look at their tokens would be a wait

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._checked: set[Shape] = set()
        self._trial: tuple[Shape, list[Place], torch.Tensor] | None = None
        self._failed = False

    def more_tokens(self, logits: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        """From a step's logits and tokens, `[rows, tokens]`."""
        if self._trial:
            self._judge_trial(logits)
        if (count := self._count()) == 1:
            return first
        try:
            shape, forward = self.decode_passes()
            passes = self.model.continuation(forward, self.sequence_lengths())
            if shape not in self._checked:
                places = [(request, length + 1) for request, length in self._places()]
                self._trial = shape, places, passes(first[:, 0]).clone()
                return first
        except Exception as error:
            self._give_up(f"{type(error).__name__}: {error}")
            return first
        return self._loop(passes, first[:, 0], count)

    @cached_property
    def _settings(self) -> Settings:
        return Settings.of_stage(self.model_config)

    def _loop(self, passes: Callable[[torch.Tensor], torch.Tensor], first: torch.Tensor, count: int) -> torch.Tensor:
        tokens = [first]
        while len(tokens) < count:
            if not self.passes_are_queued and (tokens[-1] == END_OF_SPEECH).any():
                break
            tokens.append(self.model.draw_next(passes(tokens[-1])).int())
        return torch.stack(tokens, dim=1)

    def _count(self) -> int:
        if self._failed or self.use_async_scheduling or not self.every_row_gave_a_token():
            return 1
        made = [len(tokens) for tokens in self.input_batch.req_output_token_ids]
        count = min(
            self._settings.tokens_per_step,
            self.model_config.max_model_len - max(self.sequence_lengths()),
            self.model.tokens_left(made),
        )
        if not self.passes_are_queued:
            # A step stops at a chunk's end. The next few are short, as code2wav waits for whichever is under way.
            count = min([count, *(abs(end - tokens) for end in self._chunk_ends for tokens in made)])
        return max(1, count)

    @cached_property
    def _chunk_ends(self) -> list[int]:
        ends = [self._settings.chunk_tokens(0)]
        while ends[-1] < self.model_config.max_model_len:
            ends.append(ends[-1] + self._settings.chunk_tokens(len(ends)))
        return ends

    def _places(self) -> list[Place]:
        return list(zip(self.input_batch.req_ids, self.sequence_lengths(), strict=True))

    def _judge_trial(self, logits: torch.Tensor) -> None:
        assert self._trial is not None
        (shape, places, tried), self._trial = self._trial, None
        if places != self._places():
            return
        expected, got = logits[:, :END_OF_SPEECH], tried[:, :END_OF_SPEECH]
        if (error := float((got - expected).norm() / expected.norm())) <= TOLERANCE:
            self._checked.add(shape)
        else:
            self._give_up(f"its logits differ from an ordinary step's by {error:.1e}")

    def _give_up(self, reason: str) -> None:
        self._failed = True
        logger.warning("The talker makes one token a step, which is slower: its loop for several failed (%s)", reason)
