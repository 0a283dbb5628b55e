"""Stage 1: chunks of speech tokens in, watermarked samples out."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from torch import nn
from vllm.config import VllmConfig
from vllm_omni.model_executor.models.output_templates import OmniOutput

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.engines.omni.code2wav.flash_attention import load_attention
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import capture_graphs, load_renderer
from vllm_omni_chatterbox.stages.code2wav.turns import TurnRenderer

TURN = "turn"  # the input that the scheduler gives
# Outputs that the scheduler reads.
FAULT = "fault"  # a row's error as UTF-8, or nothing
PAUSED = "paused"  # the row's chunk is not done, and must be scheduled again

# vLLM-Omni takes only tensors as outputs.
_NO, _YES, _RATE = (torch.tensor(value, device="cpu") for value in (False, True, SAMPLE_RATE))
_NOTHING = torch.empty(0, dtype=torch.float32, device="cpu")


class ChatterboxCode2Wav(nn.Module):
    have_multimodal_outputs = True
    enable_update_additional_information = True  # the payload changes with every chunk
    requires_request_ids = True
    requires_exact_input_shape = True

    _turns: TurnRenderer

    def __init__(self, *, vllm_config: VllmConfig, prefix: str = "") -> None:
        super().__init__()
        self._checkpoint = locate(Path(vllm_config.model_config.model))
        self._settings = Settings.of_stage(vllm_config.model_config)
        self._device = torch.empty(0).device  # the loader makes the stage's device the default here
        self._may_pause = not vllm_config.scheduler_config.async_scheduling
        self.has_paused = False  # in its last step
        self._wants_graphs = self._device.type == "cuda" and self._settings.cuda_graphs

    def load_weights(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        """Reads only the flow and the vocoder. vLLM-Omni's iterator would open every file in the folder."""
        renderer = load_renderer(Weights(self._checkpoint), self._settings, self._device, load_attention)
        self._turns = TurnRenderer(renderer, self._checkpoint.variant, self._settings, may_pause=self._may_pause)

    def warm_up(self) -> None:
        """Not part of loading: vLLM then forbids splitting blocks over 20 MB, so graphs could not share their pool."""
        if self._wants_graphs:
            self._wants_graphs = False
            capture_graphs(self._turns.renderer)

    def forward(self, input_ids: torch.Tensor, positions: torch.Tensor, **step: Any) -> OmniOutput:
        """An exception here would end the engine, so a row's fault becomes that row's output."""
        self.warm_up()
        request_ids = step.get("request_ids") or []  # vLLM-Omni's warm-up run has none
        payloads = zip(request_ids, step.get("model_intermediate_buffer") or [], strict=False)
        results = self._turns.advance({name: payload[TURN] for name, payload in payloads})
        self.has_paused = len(results) < len(request_ids)

        outputs: dict[str, list[torch.Tensor]] = {"model_outputs": [], "sr": [], FAULT: [], PAUSED: []}
        for request_id in request_ids:
            result, message = results.get(request_id, _NOTHING), _NOTHING
            if isinstance(result, Exception):
                message, result = torch.tensor(list(str(result).encode()), dtype=torch.uint8), _NOTHING
            outputs["model_outputs"].append(result)
            outputs["sr"].append(_RATE)
            outputs[FAULT].append(message)
            outputs[PAUSED].append(_NO if request_id in results else _YES)
        return OmniOutput(text_hidden_states=None, multimodal_outputs=outputs)

    def on_requests_finished(self, request_ids: Iterable[str]) -> None:
        self._turns.forget(request_ids)

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        """vLLM takes a model for generative only if it has this method and the next."""
        return torch.zeros(len(input_ids), 1, device=input_ids.device)

    def compute_logits(self, hidden_states: torch.Tensor) -> None:
        return None
