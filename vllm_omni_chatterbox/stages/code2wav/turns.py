"""Renders requests' turns in batches. On a CPU a batch can be paused for a more urgent one."""

import logging
import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import torch

from vllm_omni_chatterbox.checkpoint.memory import return_freed_memory, reuse_freed_memory
from vllm_omni_chatterbox.checkpoint.variants import Variant
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, Joins, Utterance
from vllm_omni_chatterbox.model.steps import Steps, Task
from vllm_omni_chatterbox.request.prompt import Information, unpack_flow_prompt
from vllm_omni_chatterbox.settings import Settings

logger = logging.getLogger(__name__)

SLICE_SECONDS = 0.2  # on a CPU, where a long chunk takes seconds; each further step costs a few milliseconds
TRIM_EVERY_SECONDS = 60

Result = torch.Tensor | Exception


@dataclass(frozen=True)
class Turn:
    """What one request has rendered in a batch."""

    information: Information
    seed: int
    chunks: list[list[int]]  # of tokens; each is rendered by itself, and their audio leaves together
    is_last: bool
    fault: str  # of the talker, or nothing


class _CpuUpkeep:
    def __init__(self) -> None:
        from vllm_omni_chatterbox.kernels import compiler, crowding  # they import Numba

        reuse_freed_memory()
        self._trimmed_at = time.monotonic()
        self._threads = crowding.Threads(torch.get_num_threads()) if compiler.start_threads() else None

    def before_step(self) -> None:
        if self._threads:
            self._threads.adapt()
        if time.monotonic() - self._trimmed_at > TRIM_EVERY_SECONDS:
            return_freed_memory()  # batches of ever new sizes leave holes in the heap
            self._trimmed_at = time.monotonic()


class TurnRenderer:
    def __init__(self, renderer: Renderer, variant: Variant, settings: Settings, *, may_pause: bool = True) -> None:
        self.renderer, self._variant, self._settings = renderer, variant, settings
        self._utterances: dict[str, Utterance] = {}
        self._under_way: dict[str, tuple[Task[list[Result]], int]] = {}  # a request's batch, and its row there
        pauses = may_pause and settings.deadline_order and renderer.device.type == "cpu"
        self._slice_seconds = SLICE_SECONDS if pauses else math.inf
        self._upkeep = _CpuUpkeep() if renderer.device.type == "cpu" else None

    def advance(self, turns: Mapping[str, Turn]) -> dict[str, torch.Tensor | SynthesisError]:
        """Begins the new turns as one batch, and goes on with the paused ones. Gives the results of those now done."""
        if self._upkeep:
            self._upkeep.before_step()
        new = {name: turn for name, turn in turns.items() if name not in self._under_way}
        new_batch = Task(self._render(new))
        self._under_way |= {name: (new_batch, row) for row, name in enumerate(new)}
        places = {name: self._under_way[name] for name in turns}
        for batch in {batch for batch, _ in places.values()}:
            batch.advance(self._slice_seconds)
        results = {name: batch.result[row] for name, (batch, row) in places.items() if batch.done}
        for name in results:
            del self._under_way[name]
        return {name: _explained(name, each) if isinstance(each, Exception) else each for name, each in results.items()}

    def forget(self, names: Iterable[str]) -> None:
        for name in names:
            self._utterances.pop(name, None)
            self._under_way.pop(name, None)

    def _render(self, turns: Mapping[str, Turn]) -> Steps[list[Result]]:
        """All first chunks as one batch, then all second ones, and so on."""
        audio: dict[str, list[torch.Tensor]] = {name: [] for name in turns}
        faults: dict[str, Exception] = {}
        utterances: dict[str, Utterance] = {}  # a request that ends meanwhile loses its entry in `_utterances`
        for number in range(max(len(turn.chunks) for turn in turns.values())):
            names = [name for name, turn in turns.items() if number < len(turn.chunks) and name not in faults]
            for name, turn in ((name, turns[name]) for name in names):
                try:
                    utterances[name] = utterance = utterances.get(name) or self._utterance(name, turn)
                    utterance.extend(turn.chunks[number], last=turn.is_last and number + 1 == len(turn.chunks))
                except Exception as fault:
                    faults[name] = fault
            names = [name for name in names if name not in faults]
            results = yield from self.renderer.render_in_steps([utterances[name] for name in names])
            for name, result in zip(names, results, strict=True):
                if isinstance(result, Exception):
                    faults[name] = result
                else:
                    audio[name].append(result)
        return [
            faults.get(name) or (parts[0] if len(parts) == 1 else torch.cat(parts)) for name, parts in audio.items()
        ]

    def _utterance(self, request_id: str, turn: Turn) -> Utterance:
        is_supplied, variant = "supplied_tokens" in turn.information, self._variant
        if turn.fault:
            raise SynthesisError(turn.fault)
        if request_id not in self._utterances:
            self._utterances[request_id] = Utterance(
                unpack_flow_prompt(turn.information, self._settings.flow_prompt_tokens_on(self.renderer.device.type)),
                Noise(turn.seed),
                Joins(self._settings.context_tokens, self._settings.crossfade_frames),
                Ending() if is_supplied else Ending(variant.added_silence_tokens, variant.drops_last_token),
            )
        return self._utterances[request_id]


def _explained(name: str, fault: Exception) -> SynthesisError:
    logger.error("Request %s failed in code2wav", name, exc_info=fault)
    if isinstance(fault, SynthesisError):
        return fault
    return SynthesisError(f"code2wav failed: {type(fault).__name__}: {fault}")
