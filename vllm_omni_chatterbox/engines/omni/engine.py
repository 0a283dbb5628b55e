"""Runs one prompt on vLLM-Omni's engine, and makes sure that all of its audio came back."""

import asyncio
import copy
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from pathlib import Path
from typing import Any

import torch

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.engines.omni.patches import take_waiting_outputs_at_once
from vllm_omni_chatterbox.engines.omni.replicas import Look, Replicas, local_stages
from vllm_omni_chatterbox.errors import InvalidRequest, SynthesisError
from vllm_omni_chatterbox.model.s3gen.utterance import Ending
from vllm_omni_chatterbox.request.prompt import Prompt

SHARED_MEMORY = Path("/dev/shm")


class OmniEngine:
    def __init__(self, omni: Any, ending: Ending) -> None:
        self._omni, self._ending = omni, ending
        self.slots: int = omni.vllm_config.scheduler_config.max_num_seqs
        self.device: str = omni.vllm_config.device_config.device_type
        self.default_seed: int | None = omni.default_sampling_params_list[0].seed
        self.last_request_failed = False
        self.running = 0
        self.silent_since: float | None = None
        self._fault: str | None = None
        self._replicas = Replicas(omni)
        self._prefix = f"speech-{secrets.token_hex(4)}"
        take_waiting_outputs_at_once(omni.engine)

    def token_limit(self, prompt: Prompt) -> int:
        room = self._omni.model_config.max_model_len - prompt.length
        if room < 1:
            raise InvalidRequest("input", "the text is too long for one pass; split it")
        return min(room, prompt.token_limit)

    def reached_limit(self, prompt: Prompt, samples: int) -> bool:
        return samples >= self._ending.count_samples(self.token_limit(prompt))

    def look_at_replicas(self, *, engine_is_silent: bool) -> list[Look]:
        """For a watchdog to call at intervals. See `Replicas.look`."""
        return self._replicas.look(engine_is_silent=engine_is_silent)

    def give_up(self, reason: str) -> None:
        """Kills the stages. From now on requests and `check_health` fail with `reason`."""
        self._fault = reason
        for stage in local_stages():  # vLLM-Omni then fails their requests
            stage.kill()
        for path in SHARED_MEMORY.glob(f"*{self._prefix}*"):  # the chunks that a killed talker cannot clear away
            path.unlink(missing_ok=True)

    async def stop(self) -> None:
        """Ends the stages, without holding up the event loop."""
        if reader := self._omni.final_output_task:  # `shutdown` would cancel it from the wrong thread
            reader.cancel()
            self._omni.final_output_task = None
        await asyncio.to_thread(self._omni.shutdown)

    async def check_health(self) -> None:
        """Raises `SynthesisError` if a stage has died."""
        if self._fault:
            raise SynthesisError(self._fault)
        try:
            await self._omni.check_health()
        except Exception as error:
            raise SynthesisError(self._explain(error)) from error

    def _explain(self, error: Exception) -> str:
        """For a dead stage, vLLM only says to see a stack trace that the caller does not have."""
        from vllm.v1.engine.exceptions import EngineDeadError

        if self._fault or not isinstance(error, EngineDeadError):
            return self._fault or str(error) or type(error).__name__
        return f"the process of {' and of '.join(self._replicas.dead()) or 'a stage'} has ended unexpectedly"

    async def run(self, prompt: Prompt) -> AsyncGenerator[Samples, None]:
        from vllm.sampling_params import RequestOutputKind  # late: vLLM reads its environment on import

        params = [copy.copy(stage) for stage in self._omni.default_sampling_params_list]
        params[0].skip_clone = params[1].skip_clone = True  # vLLM-Omni makes new ones of them, and vLLM would again
        params[0].max_tokens = self.token_limit(prompt)
        params[1].output_kind = RequestOutputKind.DELTA
        outputs = self._omni.generate(
            prompt.for_engine(caller_warns=True),
            request_id=f"{self._prefix}{secrets.token_hex(12)}",
            sampling_params_list=params,
            output_modalities=["audio"],
        )
        received, talker = 0, None
        self.running += 1
        self.silent_since = self.silent_since or time.monotonic()
        try:
            async with aclosing(outputs):
                async for output in outputs:
                    self.silent_since = time.monotonic()
                    talker = (output.metrics or {}).get("stage_metrics", {}).get("0") or talker
                    for samples in _audio(output):
                        received += len(samples)
                        yield samples
            if received != (expected := self._expected_samples(prompt, talker)):
                raise SynthesisError(
                    f"audio was lost: {received} samples arrived, where the tokens call for {expected}"
                )
        except Exception as error:
            self.last_request_failed = True
            raise SynthesisError(self._explain(error)) from error
        finally:
            self.running -= 1
            if received and not self.running:
                self.silent_since = None
        self.last_request_failed = False

    def _expected_samples(self, prompt: Prompt, talker: dict[str, Any] | None) -> int:
        if prompt.supplied_tokens is not None:
            return Ending().count_samples(len(prompt.supplied_tokens))
        if talker is None:
            raise SynthesisError("the talker did not report how many tokens it made")
        return self._ending.count_samples(talker["num_tokens_out"] - (talker["finish_reason"] == "stop"))


def _audio(output: Any) -> list[Samples]:
    audio = (output.multimodal_output or {}).get("audio", [])
    return [part.numpy().reshape(-1) for part in ([audio] if torch.is_tensor(audio) else audio) if part.numel()]
