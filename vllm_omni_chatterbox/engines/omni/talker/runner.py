"""Makes several tokens in one engine step. vLLM's Python for a step takes far longer than a GPU needs for a token."""

from functools import cached_property
from typing import Any

import torch

from vllm_omni_chatterbox.engines.omni.talker.runner_hooks import TalkerRunnerHooks
from vllm_omni_chatterbox.model.constants import END_OF_SPEECH
from vllm_omni_chatterbox.model.left_out import leave_out
from vllm_omni_chatterbox.settings import Settings

LOOP = "tokens_per_step"  # its name among the speed-ups


class SeveralTokensRunner(TalkerRunnerHooks):
    """Comes before vLLM-Omni's runner. After each of its steps, the talker goes on alone into reserved slots."""

    model: Any
    model_config: Any
    input_batch: Any
    use_async_scheduling: bool
    passes_are_queued = True  # on a GPU, where they are quick, and a look at their tokens would be a wait
    uses_loop = True

    def more_tokens(self, logits: torch.Tensor, first: torch.Tensor) -> torch.Tensor:
        """From a step's logits and tokens, `[rows, tokens]`. If a pass fails, the tokens before it stand."""
        tokens = [first[:, 0]]
        try:
            self.loop(tokens)
        except Exception as error:
            self.uses_loop = False
            leave_out(LOOP, f"{type(error).__name__}: {error}")
        return torch.stack(tokens, dim=1) if len(tokens) > 1 else first

    def loop(self, tokens: list[torch.Tensor], logits: list[torch.Tensor] | None = None) -> None:
        """Appends the step's further tokens to `tokens`, and what each was drawn from to `logits`."""
        if (count := self._count()) == 1:
            return
        next_logits = self.model.continuation(self.decode_passes(count - 1), self.sequence_lengths(), count - 1)
        while len(tokens) < count and (self.passes_are_queued or not (tokens[-1] == END_OF_SPEECH).any()):
            drawn_from = next_logits(tokens[-1])
            tokens.append(self.model.draw_next(drawn_from))
            if logits is not None:
                logits.append(drawn_from.clone())

    @cached_property
    def _settings(self) -> Settings:
        return Settings.of_stage(self.model_config)

    def _count(self) -> int:
        if not self.uses_loop or self.use_async_scheduling or not self.every_row_gave_a_token():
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
