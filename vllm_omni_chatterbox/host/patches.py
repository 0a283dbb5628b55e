"""Every private name of vLLM and vLLM-Omni that we rely on.

Read this file first on an upgrade; tests/host/test_patches.py fails for whatever has moved. Importing it
loads nothing of vLLM and changes nothing.
"""

import asyncio
import gc
import logging
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial, wraps
from inspect import unwrap
from types import SimpleNamespace
from typing import Any

# The process

STAGE_PROCESS_NAME = "StageEngineCoreProc"
ADAPTER_REGISTRY_MODULE = "vllm_omni.entrypoints.openai.tts_adapters"


def collect_no_more() -> None:
    """For a stage about to end. vLLM's shutdown would thaw every object and walk them all, twice."""
    gc.freeze()
    gc.unfreeze = lambda: None


@contextmanager
def starting_stages_as(process_class: Callable[..., Any]) -> Iterator[None]:
    """vLLM-Omni always spawns its stages, and each then imports it again."""
    from vllm_omni.engine import stage_engine_core_proc_manager as manager

    own, manager.get_mp_context = manager.get_mp_context, lambda: SimpleNamespace(Process=process_class)
    try:
        yield
    finally:
        manager.get_mp_context = own


def folders_being_served() -> list[str]:
    """`vllm serve FOLDER` picks a pipeline before any plugin is told of the model."""
    words = sys.argv if "serve" in sys.argv else []
    return [path for word in words if os.path.isdir(path := word.removeprefix("--model="))]


def run_vllm_command(arguments: list[str]) -> None:
    """Its `main` takes no arguments, and reads `sys.argv` in several places."""
    from vllm_omni.entrypoints.cli.main import main

    sys.argv = ["vllm", *arguments]
    main()


def serves_http() -> bool:
    """A server has imported the adapters' registry by now. Elsewhere that import would cost seconds for nothing."""
    return ADAPTER_REGISTRY_MODULE in sys.modules


def keep_workers_in_their_stages() -> None:
    """On a CPU each stage would otherwise spawn a further process for its worker, pinned to the first core."""
    os.environ.setdefault("VLLM_ENABLE_V1_MULTIPROCESSING", "0")


def leave_out_flashinfer(vllm_config: Any) -> None:
    """vLLM imports it wherever it is installed, which takes seconds. Its sampler would also need an nvcc."""
    os.environ.setdefault("VLLM_USE_FLASHINFER_SAMPLER", "0")
    if "FLASHINFER" not in str(vllm_config.attention_config.backend):
        sys.modules.setdefault("flashinfer", None)  # type: ignore[arg-type]  # as if it were not installed


def leave_out_kernel_warmup() -> None:
    """It imports and compiles other models' kernels for minutes, and its switches cover only some of them."""
    from vllm.v1.worker import gpu_worker

    gpu_worker.kernel_warmup = lambda *_, **__: None


class WithoutSamplerWarmup:
    """Comes before the talker's runner. vLLM would compile its own sampler, which is never called."""

    def _dummy_sampler_run(self, hidden_states: Any) -> None:
        pass


# The API process


def give_configured_sampling_params_to(transform: Callable[..., Any]) -> None:
    """A `prompt_transform_func` is given a request's parameters, but not the stage config's. Other models' stay so."""
    from vllm_omni.engine.async_omni_engine import AsyncOmniEngine

    build = AsyncOmniEngine._build_add_request_message

    @wraps(build)
    def build_with_them(engine: Any, *args: Any, **kwargs: Any) -> Any:
        if engine.prompt_transform_func is transform:
            engine.prompt_transform_func = partial(transform, configured=engine.default_sampling_params_list[0])
        return build(engine, *args, **kwargs)

    AsyncOmniEngine._build_add_request_message = build_with_them


def take_waiting_outputs_at_once(engine: Any) -> None:
    """vLLM-Omni fetches each output through a thread. On a busy event loop, chunks then queue until streams break.

    Its next release fetches them in bunches, by another name, and this then has no effect.
    """
    import janus

    outputs, put = engine.output_queue.sync_q, engine.output_queue._put
    wakers: list[Callable[[], Any]] = []  # the reader's, while it waits

    def put_and_wake(output: Any) -> None:
        put(output)
        with suppress(IndexError, RuntimeError):  # nobody waits, or the loop has closed
            wakers.pop()()

    async def next_output(timeout: float) -> Any:
        if not outputs.qsize():
            loop, arrival = asyncio.get_running_loop(), asyncio.Event()
            wakers[:] = [partial(loop.call_soon_threadsafe, arrival.set)]
            if not outputs.qsize():  # one may have come since the first look
                timer = loop.call_later(timeout, arrival.set)
                await arrival.wait()
                timer.cancel()
        with suppress(queue.Empty, janus.SyncQueueShutDown):
            return outputs.get_nowait()
        if not engine.is_alive():
            raise RuntimeError("the engine's orchestrator has stopped")
        return None

    engine.output_queue._put, engine.get_output_blocking_async = put_and_wake, next_output


def skip_unlogged_summaries() -> None:
    """vLLM-Omni lays out tables of each request's timings even when its log would drop them."""
    from vllm_omni.metrics import stats

    summarise = unwrap(stats.OrchestratorAggregator.build_and_log_summary)

    @wraps(summarise)
    def if_logged(timings: Any) -> dict[str, Any]:
        return summarise(timings) if stats.logger.isEnabledFor(logging.INFO) else {}

    stats.OrchestratorAggregator.build_and_log_summary = if_logged


def uploaded_clip(handler: Any, name: str) -> tuple[Any, int] | None:
    """The samples and rate of a voice in vLLM-Omni's own store."""
    return handler._load_uploaded_audio(name)


def count_usage_with(handler: Any, encode: Callable[[str], list[int]]) -> None:
    """Without a tokenizer, the handler tries to load one from the hub for every request."""
    handler._tts_tokenizer = lambda text, **_: {"input_ids": encode(text)}


def generate_with(handler: Any, generate: Callable[[Any], AsyncGenerator[Any, None]]) -> None:
    """An adapter may build only one prompt, and has no hook on audio. This hands what it built to `generate`."""
    engine = handler.engine_client

    class Relay:
        def __getattr__(self, name: str) -> Any:
            return getattr(engine, name)

        def generate(self, prompt: Any, **_: Any) -> AsyncGenerator[Any, None]:
            return generate(prompt)

    handler.engine_client = Relay()


# The stages


def span_of(request: Mapping[str, Any]) -> tuple[int, int]:
    """Where the tokens being embedded begin in their sequence, and the prompt's length."""
    return request["_omni_num_computed_tokens"], request["_omni_prompt_len"]


def slow_down_idle_threads(runner: Any) -> None:
    """Two threads of a model runner look for work 100 times a second. Chunks do not pass through them."""

    class SlowEvent(threading.Event):
        def wait(self, timeout: float | None = None) -> bool:
            return super().wait(timeout and max(timeout, 1.0))

    runner._work_available = SlowEvent()


class SchedulerHooks:
    """Comes before one of vLLM-Omni's schedulers, whose steps are all private, and gives them names to override."""

    def take_over_connector(self: Any) -> Any:
        """From now on vLLM-Omni sends nothing through it, not even at a request's end."""
        self.chunk_transfer_adapter.save_async = lambda *_, **__: None
        return self.chunk_transfer_adapter.connector

    def release(self, request: Any) -> None:
        """The request has ended, in whatever way."""

    def _free_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        self.release(request)
        return super()._free_request(request, *args, **kwargs)  # type: ignore[misc]


class TalkerSchedulerHooks(SchedulerHooks):
    def cache_only_what_is_hashed(self: Any) -> None:
        """vLLM expects a hash for every full block of a request."""
        coordinator, size = self.kv_cache_manager.coordinator, self.block_size
        cache = coordinator.cache_blocks
        coordinator.cache_blocks = lambda request, count: cache(request, min(count, len(request.block_hashes) * size))

    def hash_no_more(self, request: Any) -> None:
        request._block_hasher = None

    def take_tokens(self, request: Any, tokens: list[int], *args: Any, **kwargs: Any) -> tuple[list[int], bool]:
        """Adds them up to the first stop. Returns those for the API process, and whether the request has ended."""
        return super()._update_request_with_output(request, tokens, *args, **kwargs)  # type: ignore[misc]

    def _update_request_with_output(self, request: Any, tokens: list[int], *args: Any, **kwargs: Any) -> Any:
        return self.take_tokens(request, tokens, *args, **kwargs)


class TalkerRunnerHooks:
    """Comes before vLLM-Omni's runner, whose buffers and steps are private. It follows `execute_model` there."""

    def more_tokens(self, logits: Any, first: Any) -> Any:
        raise NotImplementedError

    def sequence_lengths(self: Any) -> list[int]:
        """How many tokens of each request are in the cache."""
        return self.optimistic_seq_lens_cpu[: self.input_batch.num_reqs].tolist()

    def every_row_gave_a_token(self: Any) -> bool:
        return not self.discard_request_mask.np[: self.input_batch.num_reqs].any()

    def decode_passes(self: Any, count: int) -> Callable[[Any], Any]:
        """A call that takes one more row of embeddings for each request to its hidden state, up to `count` times."""
        import numpy as np
        import torch
        from vllm.config import CUDAGraphMode
        from vllm.forward_context import set_forward_context
        from vllm.v1.attention.backend import CommonAttentionMetadata

        rows = self.input_batch.num_reqs
        if self.query_start_loc.np[rows] != rows:  # the step held a prompt
            self._sync_device()  # the device may not yet have read these pinned buffers
            self.input_batch.num_computed_tokens_cpu[:rows] = self.sequence_lengths()
            self.query_start_loc.np[:] = np.minimum(np.arange(len(self.query_start_loc.np)), rows)
            self.query_start_loc.copy_to_gpu()
        mode, shape, *_ = self._determine_batch_execution_and_padding(
            num_tokens=rows,
            num_reqs=rows,
            num_scheduled_tokens_np=np.ones(rows, np.int32),
            max_num_scheduled_tokens=1,
            use_cascade_attn=False,
        )
        padded, table = shape.num_tokens, self.input_batch.block_table[0]
        attending = padded if mode == CUDAGraphMode.FULL else rows  # only a full graph pads attention as well
        blocks, lengths, longest = (
            table.get_device_tensor(attending),
            self.seq_lens[:rows],
            max(self.sequence_lengths()),
        )
        blocks[rows:] = 0  # the block for padding
        by_group, by_layer = self._get_slot_mappings(padded, padded, rows)
        describe = partial(
            CommonAttentionMetadata,
            query_start_loc=self.query_start_loc.gpu[: attending + 1],
            query_start_loc_cpu=self.query_start_loc.cpu[: attending + 1],
            seq_lens=self.seq_lens[:attending],
            num_reqs=attending,
            num_actual_tokens=attending,
            max_query_len=1,
            block_table_tensor=blocks,
            slot_mapping=by_group[0],
        )
        # Each pass's positions, and their slots in the cache.
        places = lengths.long() + torch.arange(count, device=lengths.device)[:, None]
        slots = blocks[:rows].T.gather(0, places // table.block_size) * table.block_size + places % table.block_size
        passes = zip(places, slots, range(longest + 1, longest + 1 + count), strict=True)
        inputs = {"input_ids": self.input_ids.gpu[:padded], "inputs_embeds": self.inputs_embeds.gpu[:padded]}
        inputs["positions"] = self.positions[:padded].zero_()
        positions, embeddings, slots_now = (
            each[:rows] for each in (inputs["positions"], inputs["inputs_embeds"], by_group[0])
        )
        (group,) = self.attn_groups[0]

        def one_pass(embedded: Any) -> Any:
            place, slot, longest = next(passes)
            positions.copy_(place)
            slots_now.copy_(slot)
            embeddings.copy_(embedded)
            lengths.add_(1)
            metadata = group.get_metadata_builder().build(0, describe(max_seq_len=longest))
            with set_forward_context(
                dict.fromkeys(group.layer_names, metadata),
                self.vllm_config,
                num_tokens=padded,
                cudagraph_runtime_mode=mode,
                batch_descriptor=shape,
                slot_mapping=by_layer,
            ):
                return self.model(**inputs)[:rows]

        return one_pass

    def overlap_steps(self: Any) -> None:
        """Turns on vLLM's async scheduling. Call it during warm-up, before the engine makes its scheduler."""
        import torch

        if self.parallel_config.distributed_executor_backend == "uni":  # otherwise the engine has its own config
            self.scheduler_config.async_scheduling = self.use_async_scheduling = True
            self.async_output_copy_stream, self.prepare_inputs_event = (
                torch.cuda.Stream(),
                torch.cuda.Event(blocking=True),
            )

    def _sample(self, logits: Any, spec_decode_metadata: Any) -> Any:
        output = super()._sample(logits, spec_decode_metadata)  # type: ignore[misc]
        output.sampled_token_ids = self.more_tokens(logits, output.sampled_token_ids)
        return output

    def _ensure_omni_prefix_cache(self) -> None:
        """That is a cache of hidden states, which we never read. vLLM's own cache of prefixes stays."""


class GenerationSchedulerHooks(SchedulerHooks):
    def mark_ready(self: Any, request: Any, *, is_last: bool) -> None:
        """vLLM-Omni then runs it, and neither looks for a chunk for it nor, after the last, for any more."""
        self.chunk_transfer_adapter.requests_with_ready_chunks.add(request.request_id)
        if is_last:
            self.chunk_transfer_adapter.upstream_exhausted_requests.add(request.request_id)

    def check_output(self, request: Any) -> None:
        """The one moment between the check that a request is live and the check for its error."""

    def _maybe_decode_pooling_output(self, request: Any, pooler_output: Any) -> Any:
        self.check_output(request)
        return super()._maybe_decode_pooling_output(request, pooler_output)  # type: ignore[misc]


class MooncakeHooks:
    """Comes before `MooncakeStoreConnector`, whose way of joining a store Mooncake 0.3.13 no longer takes."""

    def join_store(self) -> None:
        raise NotImplementedError

    def store_key(self, key: str, from_stage: str, to_stage: str) -> str:
        return self._make_key(key, from_stage, to_stage)  # type: ignore[attr-defined]

    def _init_store(self) -> None:
        self.join_store()


# The CPU platform


def mark_out_of_tree(platform: Any) -> Any:
    """A class decorator. vLLM-Omni reads a platform's kind from a private attribute."""
    from vllm_omni.platforms.interface import OmniPlatformEnum

    platform._omni_enum = OmniPlatformEnum.OOT
    return platform
