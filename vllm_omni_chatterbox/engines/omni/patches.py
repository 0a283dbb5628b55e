"""The private names of vLLM and vLLM-Omni that we rely on. Those of the model runner are in `talker/runner_hooks.py`.

Read this file first on an upgrade; tests/engines/omni/test_patches.py fails for whatever has moved. Importing it
loads nothing of vLLM and changes nothing.
"""

import asyncio
import logging
import os
import queue
import sys
import threading
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import partial, wraps
from inspect import unwrap
from pathlib import Path
from typing import Any

# The process

STAGE_PROCESS_NAME = "StageEngineCoreProc"
ADAPTER_REGISTRY_MODULE = "vllm_omni.entrypoints.openai.tts_adapters"


def words_being_served() -> list[str]:
    """Any of them may be the model: `vllm serve` picks a pipeline before any plugin is told of it."""
    return [word.removeprefix("--model=") for word in sys.argv] if "serve" in sys.argv else []


def download_with(folder_of: Callable[[str], str | None]) -> None:
    """vLLM-Omni would download a hub id's whole repository, and then fail for want of a config.json."""
    from vllm_omni.entrypoints import omni_base

    download = omni_base.omni_snapshot_download
    omni_base.omni_snapshot_download = lambda model: folder_of(model) or download(model)


def look_for_base_configs_among(shipped: Mapping[str, Path]) -> None:
    """vLLM-Omni looks for a `base_config` only beside the file that names it. `shipped` are ours, by stem."""
    from vllm_omni.config import stage_config

    resolve, reading = stage_config.resolve_deploy_yaml, ContextVar[tuple[Path, ...]]("reading", default=())

    def resolve_or_ours(name: str | Path) -> dict[str, Any]:
        path = Path(name).resolve()
        if reading.get() and (path in reading.get() or not path.is_file()):  # a user's file may have our file's name
            name = shipped.get(path.name.removesuffix(".yaml"), name)
        token = reading.set((*reading.get(), path))
        try:
            return resolve(name)
        finally:
            reading.reset(token)

    stage_config.resolve_deploy_yaml = resolve_or_ours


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
    """vLLM-Omni lays out tables of each request's timings even when its log drops them: an eighth of our time."""
    from vllm_omni.metrics import stats

    summarise = unwrap(stats.OrchestratorAggregator.build_and_log_summary)

    @wraps(summarise)
    def if_logged(timings: Any) -> dict[str, Any]:
        return summarise(timings) if stats.logger.isEnabledFor(logging.INFO) else {}

    stats.OrchestratorAggregator.build_and_log_summary = if_logged


def take_collectors(prefix: str) -> list[Any]:
    """Takes those with such names out of Prometheus' registry, where each start of an engine replaces vLLM's."""
    from prometheus_client import REGISTRY

    taken = [
        each
        for each, names in REGISTRY._collector_to_names.copy().items()
        if any(name.startswith(prefix) for name in names)
    ]
    for collector in taken:
        REGISTRY.unregister(collector)
    return taken


def list_more_voices(handler: Any, more: Callable[[], set[str]]) -> None:
    """An adapter's own list of speakers is read once, and bars those names from being uploaded."""
    own = handler._get_available_voices
    handler._get_available_voices = lambda: own() | more()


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
