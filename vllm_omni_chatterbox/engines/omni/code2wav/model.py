"""Stage 1: chunks of speech tokens in, watermarked samples out."""

import logging
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import nn
from vllm.config import VllmConfig
from vllm_omni.model_executor.models.output_templates import OmniOutput

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.engines.omni.code2wav.flash_attention import load_attention
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, Joins, Utterance
from vllm_omni_chatterbox.model.steps import Steps, Task
from vllm_omni_chatterbox.request.prompt import Information, unpack_flow_prompt
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import capture_graphs, load_renderer

logger = logging.getLogger(__name__)

TURN = "turn"  # the input that the scheduler gives
# Outputs that the scheduler reads.
FAULT = "fault"  # a row's error as UTF-8, or nothing
PAUSED = "paused"  # the row's chunk is not done, and must be scheduled again

SLICE_SECONDS = 0.2  # on a CPU, where a long chunk takes seconds; each further step costs a few milliseconds

# vLLM-Omni takes only tensors as outputs.
_NO, _YES, _RATE = (torch.tensor(value, device="cpu") for value in (False, True, SAMPLE_RATE))
_NOTHING = torch.empty(0, dtype=torch.float32, device="cpu")

Result = torch.Tensor | Exception


@dataclass(frozen=True)
class Turn:
    """What one request has rendered in a batch."""

    information: Information
    seed: int
    chunks: list[list[int]]  # of tokens; each is rendered by itself, and their audio leaves together
    is_last: bool
    fault: str  # of the talker, or nothing


class ChatterboxCode2Wav(nn.Module):
    have_multimodal_outputs = True
    enable_update_additional_information = True  # the payload changes with every chunk
    requires_request_ids = True
    requires_exact_input_shape = True

    _renderer: Renderer

    def __init__(self, *, vllm_config: VllmConfig, prefix: str = "") -> None:
        super().__init__()
        self._checkpoint = locate(Path(vllm_config.model_config.model))
        self._settings = Settings.of_stage(vllm_config.model_config)
        self._device = torch.empty(0).device  # the loader makes the stage's device the default here
        self._utterances: dict[str, Utterance] = {}
        self._under_way: dict[str, tuple[Task[list[Result]], int]] = {}  # a request's batch, and its row there
        pauses = self._settings.deadline_order and not vllm_config.scheduler_config.async_scheduling
        self._slice_seconds = SLICE_SECONDS if pauses and self._device.type == "cpu" else math.inf
        self.has_paused = False  # in its last step
        self._wants_graphs = self._device.type == "cuda" and self._settings.cuda_graphs

    def load_weights(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        """Reads only the flow and the vocoder. vLLM-Omni's iterator would open every file in the folder."""
        self._renderer = load_renderer(Weights(self._checkpoint), self._settings, self._device, load_attention)

    def warm_up(self) -> None:
        """Not part of loading: vLLM then forbids splitting blocks over 20 MB, so graphs could not share their pool."""
        if self._wants_graphs:
            self._wants_graphs = False
            capture_graphs(self._renderer)

    def forward(self, input_ids: torch.Tensor, positions: torch.Tensor, **step: Any) -> OmniOutput:
        """An exception here would end the engine, so a row's fault becomes that row's output."""
        self.warm_up()
        request_ids = step.get("request_ids") or []  # vLLM-Omni's warm-up run has none
        payloads = zip(request_ids, step.get("model_intermediate_buffer") or [], strict=False)
        self._begin({name: payload[TURN] for name, payload in payloads if name not in self._under_way})
        results = self._advance(request_ids)
        self.has_paused = len(results) < len(request_ids)

        outputs: dict[str, list[torch.Tensor]] = {"model_outputs": [], "sr": [], FAULT: [], PAUSED: []}
        for request_id in request_ids:
            result, message = results.get(request_id, _NOTHING), _NOTHING
            if isinstance(result, Exception):
                logger.error("Request %s failed in code2wav", request_id, exc_info=result)
                message, result = torch.tensor(list(_describe(result).encode()), dtype=torch.uint8), _NOTHING
            outputs["model_outputs"].append(result)
            outputs["sr"].append(_RATE)
            outputs[FAULT].append(message)
            outputs[PAUSED].append(_NO if request_id in results else _YES)
        return OmniOutput(text_hidden_states=None, multimodal_outputs=outputs)

    def on_requests_finished(self, request_ids: Iterable[str]) -> None:
        for request_id in request_ids:
            self._utterances.pop(request_id, None)
            self._under_way.pop(request_id, None)

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        """vLLM takes a model for generative only if it has this method and the next."""
        return torch.zeros(len(input_ids), 1, device=input_ids.device)

    def compute_logits(self, hidden_states: torch.Tensor) -> None:
        return None

    def _begin(self, turns: Mapping[str, Turn]) -> None:
        batch = Task(self._render(turns))
        self._under_way |= {request_id: (batch, row) for row, request_id in enumerate(turns)}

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
            results = yield from self._renderer.render_in_steps([utterances[name] for name in names])
            for name, result in zip(names, results, strict=True):
                if isinstance(result, Exception):
                    faults[name] = result
                else:
                    audio[name].append(result)
        return [
            faults.get(name) or (parts[0] if len(parts) == 1 else torch.cat(parts)) for name, parts in audio.items()
        ]

    def _advance(self, request_ids: list[str]) -> dict[str, Result]:
        """The results of those whose batch is now done."""
        places = {request_id: self._under_way[request_id] for request_id in request_ids}
        for batch in {batch for batch, _ in places.values()}:
            batch.advance(self._slice_seconds)
        results = {request_id: batch.result[row] for request_id, (batch, row) in places.items() if batch.done}
        for request_id in results:
            del self._under_way[request_id]
        return results

    def _utterance(self, request_id: str, turn: Turn) -> Utterance:
        is_supplied, variant = "supplied_tokens" in turn.information, self._checkpoint.variant
        if turn.fault:
            raise SynthesisError(turn.fault)
        if request_id not in self._utterances:
            self._utterances[request_id] = Utterance(
                unpack_flow_prompt(turn.information, self._settings.flow_prompt_tokens_on(self._device.type)),
                Noise(turn.seed),
                Joins(self._settings.context_tokens, self._settings.crossfade_frames),
                Ending() if is_supplied else Ending(variant.added_silence_tokens, variant.drops_last_token),
            )
        return self._utterances[request_id]


def _describe(fault: Exception) -> str:
    return str(fault) if isinstance(fault, SynthesisError) else f"code2wav failed: {type(fault).__name__}: {fault}"
