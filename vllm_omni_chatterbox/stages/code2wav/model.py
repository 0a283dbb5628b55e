"""Stage 1: chunks of speech tokens in, watermarked samples out."""

import logging
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn
from vllm.config import VllmConfig
from vllm_omni.model_executor.models.output_templates import OmniOutput

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.model.noise import Noise
from vllm_omni_chatterbox.model.s3gen.renderer import Renderer
from vllm_omni_chatterbox.model.s3gen.utterance import Ending, FlowPrompt, Joins, Utterance
from vllm_omni_chatterbox.model.steps import Task
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import capture_graphs, load_renderer

logger = logging.getLogger(__name__)

# Outputs that the scheduler reads.
FAULT = "fault"  # a row's error as UTF-8, or nothing
PAUSED = "paused"  # the row's chunk is not done, and must be scheduled again

SLICE_SECONDS = 0.2  # on a CPU, where a long chunk takes seconds; each further step costs a few milliseconds

Result = torch.Tensor | Exception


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
        self._renderer = load_renderer(Weights(self._checkpoint), self._settings, self._device)

    def warm_up(self) -> None:
        """Not part of loading: vLLM then forbids splitting blocks over 20 MB, so graphs could not share their pool."""
        if self._wants_graphs:
            self._wants_graphs = False
            capture_graphs(self._renderer)

    def forward(self, input_ids: torch.Tensor, positions: torch.Tensor, **step: Any) -> OmniOutput:
        """An exception here would end the engine, so a row's fault becomes that row's output."""
        self.warm_up()
        request_ids = step.get("request_ids") or []  # vLLM-Omni's warm-up run has none
        results = self._begin(dict(zip(request_ids, step.get("model_intermediate_buffer") or [], strict=False)))
        results |= self._advance([request_id for request_id in request_ids if request_id in self._under_way])
        self.has_paused = len(results) < len(request_ids)

        outputs: dict[str, list[torch.Tensor]] = {"model_outputs": [], "sr": [], FAULT: [], PAUSED: []}
        for request_id in request_ids:
            result, message = results.get(request_id, torch.empty(0)), ""
            if isinstance(result, Exception):
                logger.error("Request %s failed in code2wav", request_id, exc_info=result)
                result, message = torch.empty(0), f"code2wav failed: {type(result).__name__}: {result}"
            outputs["model_outputs"].append(result)
            outputs["sr"].append(torch.tensor(SAMPLE_RATE))
            outputs[FAULT].append(torch.tensor(list(message.encode()), dtype=torch.uint8))
            outputs[PAUSED].append(torch.tensor(request_id not in results))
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

    def _begin(self, payloads: Mapping[str, Mapping[str, Any]]) -> dict[str, Result]:
        """Makes one batch of the new chunks. Returns the faults of those that cannot be in it."""
        faults: dict[str, Result] = {}
        ready: dict[str, Utterance] = {}
        for request_id, payload in payloads.items():
            try:
                if request_id not in self._under_way:
                    ready[request_id] = self._receive(request_id, payload)
            except Exception as fault:
                faults[request_id] = fault
        batch = Task(self._renderer.render_in_steps(list(ready.values())))
        self._under_way |= {request_id: (batch, row) for row, request_id in enumerate(ready)}
        return faults

    def _advance(self, request_ids: list[str]) -> dict[str, Result]:
        """The results of those whose batch is now done."""
        places = {request_id: self._under_way[request_id] for request_id in request_ids}
        for batch in {batch for batch, _ in places.values()}:
            batch.advance(self._slice_seconds)
        results = {request_id: batch.result[row] for request_id, (batch, row) in places.items() if batch.done}
        for request_id in results:
            del self._under_way[request_id]
        return results

    def _receive(self, request_id: str, payload: Mapping[str, Any]) -> Utterance:
        ids, meta = payload["ids"], payload["meta"]
        supplied = "speech_token" in ids
        if request_id not in self._utterances:
            voice, variant = payload["embed"], self._checkpoint.variant
            prompt = FlowPrompt(voice["speech_token"].cpu(), voice["speech_feat"].cpu(), voice["embedding"].cpu())
            self._utterances[request_id] = Utterance(
                prompt.first(self._settings.flow_prompt_tokens_on(self._device.type)),
                Noise(meta["audio_seed"]),
                Joins(self._settings.context_tokens, self._settings.crossfade_frames),
                Ending() if supplied else Ending(variant.added_silence_tokens, variant.drops_last_token),
            )
        utterance = self._utterances[request_id]
        if (offset := meta["num_processed_tokens"]) != utterance.received_tokens:
            raise ValueError(f"a chunk begins at token {offset}, but {utterance.received_tokens} have arrived")
        utterance.extend(ids["speech_token" if supplied else "output"], last=meta["last_chunk"])
        return utterance
