"""vLLM-Omni's scheduler, taught to take several tokens a step and to pass them on only when they are needed."""

import time
from typing import Any

from vllm.v1.request import Request
from vllm_omni.core.sched.omni_ar_scheduler import OmniARAsyncScheduler, OmniARScheduler
from vllm_omni.engine.serialization import deserialize_additional_information

from vllm_omni_chatterbox.host.patches import TalkerSchedulerHooks
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.talker.chunk_sizes import ChunkSizes


class TalkerScheduler(TalkerSchedulerHooks, OmniARScheduler):
    def __new__(cls, *args: Any, vllm_config: Any, **kwargs: Any) -> "TalkerScheduler":
        """A pipeline names one class, but the stage config decides whether steps overlap."""
        return super().__new__(AsyncTalkerScheduler if vllm_config.scheduler_config.async_scheduling else cls)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._settings = Settings.of_stage(self.vllm_config.model_config)
        self._chunk_sizes: dict[str, ChunkSizes | None] = {}
        self._reported: dict[str, int] = {}
        if not self.scheduler_config.async_scheduling:
            self.num_lookahead_tokens = self._settings.tokens_per_step - 1  # room in the cache for the runner's loop

    def update_from_output(self, scheduler_output: Any, model_runner_output: Any) -> Any:
        for request_id, tokens in zip(model_runner_output.req_ids, model_runner_output.sampled_token_ids, strict=False):
            if len(tokens) > 1 and request_id in self.requests:  # all but the last are in the cache already
                self.requests[request_id].num_computed_tokens += len(tokens) - 1
        return super().update_from_output(scheduler_output, model_runner_output)

    def take_tokens(self, request: Request, tokens: list[int], *args: Any, **kwargs: Any) -> tuple[list[int], bool]:
        sizes, stopped = self._sizes_of(request), False
        while tokens and not stopped:
            room = sizes.must_cut_at - request.num_output_tokens if sizes else len(tokens)
            _, stopped = super().take_tokens(request, tokens[:room], *args, **kwargs)
            tokens, count, now = tokens[room:], request.num_output_tokens, time.monotonic()
            if sizes and not stopped and sizes.is_due(count, now, len(self.running) / self.max_num_running_reqs):
                sizes.cut(count, now)
                self.chunk_transfer_adapter.save_async(None, request)  # vLLM-Omni itself sends the last
        # The API process only counts tokens. It hears of the first, for its metrics, and of the rest at the end.
        reported = self._reported.get(request.request_id, 0)
        if reported and not stopped:
            return [], False
        self._reported[request.request_id] = request.num_output_tokens
        return list(request.output_token_ids[reported:]), stopped

    def release(self, request: Request) -> None:
        self._chunk_sizes.pop(request.request_id, None)
        self._reported.pop(request.request_id, None)

    def _sizes_of(self, request: Request) -> ChunkSizes | None:
        if request.request_id not in self._chunk_sizes:
            information, settings = deserialize_additional_information(request.additional_information), self._settings
            sizes = ChunkSizes(settings, settings.adaptive_chunks and information.get("any_chunking", False))
            self._chunk_sizes[request.request_id] = sizes if information["chunked"] and settings.chunking else None
        return self._chunk_sizes[request.request_id]


class AsyncTalkerScheduler(TalkerScheduler, OmniARAsyncScheduler):
    """It takes one token a step, as the next step is planned before this one's tokens are known."""
