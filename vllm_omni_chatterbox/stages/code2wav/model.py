"""Stage 1: chunks of speech tokens in, watermarked samples out."""

import logging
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
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import capture_graphs, load_renderer

logger = logging.getLogger(__name__)

FAULT = "fault"  # an output that the scheduler reads: a row's error as UTF-8, or nothing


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
        results: dict[str, torch.Tensor | Exception] = {}
        ready: dict[str, Utterance] = {}
        for request_id, payload in zip(request_ids, step.get("model_intermediate_buffer") or [], strict=False):
            try:
                ready[request_id] = self._receive(request_id, payload)
            except Exception as fault:
                results[request_id] = fault
        results.update(zip(ready, self._renderer.render(list(ready.values())), strict=True))

        outputs: dict[str, list[torch.Tensor]] = {"model_outputs": [], "sr": [], FAULT: []}
        for request_id in request_ids:
            result, message = results[request_id], ""
            if isinstance(result, Exception):
                logger.error("Request %s failed in code2wav", request_id, exc_info=result)
                result, message = torch.empty(0), f"code2wav failed: {type(result).__name__}: {result}"
            outputs["model_outputs"].append(result)
            outputs["sr"].append(torch.tensor(SAMPLE_RATE))
            outputs[FAULT].append(torch.tensor(list(message.encode()), dtype=torch.uint8))
        return OmniOutput(text_hidden_states=None, multimodal_outputs=outputs)

    def on_requests_finished(self, request_ids: Iterable[str]) -> None:
        for request_id in request_ids:
            self._utterances.pop(request_id, None)

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        """vLLM takes a model for generative only if it has this method and the next."""
        return torch.zeros(len(input_ids), 1, device=input_ids.device)

    def compute_logits(self, hidden_states: torch.Tensor) -> None:
        return None

    def _receive(self, request_id: str, payload: Mapping[str, Any]) -> Utterance:
        ids, meta = payload["ids"], payload["meta"]
        supplied = "speech_token" in ids
        if request_id not in self._utterances:
            voice, variant = payload["embed"], self._checkpoint.variant
            prompt = FlowPrompt(voice["speech_token"].cpu(), voice["speech_feat"].cpu(), voice["embedding"].cpu())
            self._utterances[request_id] = Utterance(
                prompt.first(self._settings.flow_prompt_tokens),
                Noise(meta["audio_seed"]),
                Joins(self._settings.context_tokens, self._settings.crossfade_frames),
                Ending() if supplied else Ending(variant.added_silence_tokens, variant.drops_last_token),
            )
        utterance = self._utterances[request_id]
        if (offset := meta["num_processed_tokens"]) != utterance.received_tokens:
            raise ValueError(f"a chunk begins at token {offset}, but {utterance.received_tokens} have arrived")
        utterance.extend(ids["speech_token" if supplied else "output"], last=meta["last_chunk"])
        return utterance
