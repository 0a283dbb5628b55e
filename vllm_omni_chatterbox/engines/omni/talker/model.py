"""Stage 0: a voice and text in, speech tokens out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn
from vllm.config import VllmConfig
from vllm.model_executor.models.utils import maybe_prefix
from vllm.platforms import current_platform
from vllm.v1.outputs import SamplerOutput
from vllm.v1.sample.metadata import SamplingMetadata

from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.engines.omni import patches
from vllm_omni_chatterbox.engines.omni.talker.backbones import BACKBONES
from vllm_omni_chatterbox.model.constants import SPEECH_POSITIONS
from vllm_omni_chatterbox.model.graphs import Capture, cuda_capture
from vllm_omni_chatterbox.model.t3.embeddings import EmbeddingsAndHead
from vllm_omni_chatterbox.request.prompt import Information
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.talker.sampler import BatchSampler, SamplerGraph, checked_graphs
from vllm_omni_chatterbox.stages.talker.transfer import to_device


class ChatterboxTalker(nn.Module):
    has_preprocess = True
    prefer_model_sampler = True
    logitsprocs_need_output_token_ids = True
    # Code2wav reads tokens, so hidden states need not leave the device.
    requires_full_prefix_cached_hidden_states = False
    omni_pooler_payload_include_hidden = False

    embeddings: EmbeddingsAndHead

    def __init__(self, *, vllm_config: VllmConfig, prefix: str = "") -> None:
        super().__init__()
        if not vllm_config.model_config.async_chunk:
            raise ValueError("Chatterbox's stages need async_chunk; for whole-file passes set `chunking: false`")
        checkpoint = locate(Path(vllm_config.model_config.model))
        self._weights = Weights(checkpoint)
        self._penalty_last = checkpoint.variant.penalty_last
        self.backbone = BACKBONES[self._weights.talker_size.backbone](vllm_config, maybe_prefix(prefix, "backbone"))
        self._settings = Settings.of_stage(vllm_config.model_config)
        self._vllm_config = vllm_config
        self._slots = vllm_config.scheduler_config.max_num_seqs
        self._graphs: list[SamplerGraph] = []
        self._requests: list[Information] = []
        self._batch: list[str] = []
        self._sampler: BatchSampler | None = None

    def load_weights(self, weights: Iterable[tuple[str, torch.Tensor]]) -> None:
        """Reads the talker's file itself. vLLM-Omni's iterator would open every file in the folder."""
        weights_file, ours = self._weights, None
        del self._weights
        device = next(self.backbone.parameters()).device
        if current_platform.is_cpu():
            from vllm_omni_chatterbox.engines.omni.talker.cpu_transformer import load_cpu_model

            ours = load_cpu_model(self.backbone.model, weights_file, self._vllm_config, self._settings.cpu_talker_bits)
        if ours:
            self.backbone.model = ours
        else:
            loaded = self.backbone.model.load_weights(weights_file.backbone_tensors())
            if missing := dict(self.backbone.model.named_parameters()).keys() - loaded:
                raise ValueError(f"no tensor was loaded into {', '.join(sorted(missing))}")
        # These few layers compute in float32 whatever the backbone's type.
        self.embeddings = weights_file.embeddings_and_head().to(device)
        if current_platform.is_cpu():
            self.embeddings.tune_for_cpu(half_text=bool(ours and ours.bits < 32))
        elif self._settings.cuda_graphs and current_platform.is_cuda():
            self.use_sampler_graphs(cuda_capture())

    def use_sampler_graphs(self, capture: Capture) -> None:
        device = self.embeddings.speech_emb.weight.device
        self._graphs = checked_graphs(self._slots, device, capture, penalty_last=self._penalty_last)

    def preprocess_batch(
        self, req_ids: Sequence[str], model_intermediate_buffer: Mapping[str, Information], device: torch.device
    ) -> None:
        if list(req_ids) != self._batch:
            self._batch = list(req_ids)
            self._requests = [model_intermediate_buffer[request_id] for request_id in req_ids]
            self._sampler = BatchSampler(self._requests, device, penalty_last=self._penalty_last, graphs=self._graphs)

    def preprocess(
        self, input_ids: torch.Tensor, input_embeds: torch.Tensor | None, **request: Any
    ) -> tuple[torch.Tensor, torch.Tensor, dict[str, Any]]:
        """Embeds one request's span: its prompt, part of it, or after a preemption its speech as well."""
        rows = self.embeddings.span_rows(
            input_ids,
            *patches.span_of(request),
            request["speaker_vector"],
            request["talker_tokens"],
            request["exaggeration"],
        )
        return input_ids, self.backbone.pack(rows, [request["cfg_weight"]]), {}

    def preprocess_decode_batch(
        self, input_ids: torch.Tensor, req_infos: Sequence[Information]
    ) -> tuple[torch.Tensor, torch.Tensor, list[dict[str, Any]]]:
        """Embeds the newest token of many requests at once."""
        positions = [start - prompt_length + 1 for start, prompt_length in map(patches.span_of, req_infos)]
        rows = self.embeddings.speech_rows(input_ids, to_device(positions, torch.long, input_ids.device))
        packed = self.backbone.pack(rows, [request["cfg_weight"] for request in req_infos])
        return input_ids, packed, [{} for _ in req_infos]

    def embed_input_ids(self, input_ids: torch.Tensor) -> torch.Tensor:
        """vLLM requires it of a generative model. Requests are embedded by `preprocess`."""
        return self.backbone.pack(self.embeddings.speech_rows(input_ids, torch.zeros_like(input_ids)), [0.0])

    def forward(
        self, input_ids: torch.Tensor | None, positions: torch.Tensor, inputs_embeds: torch.Tensor, **_: Any
    ) -> torch.Tensor:
        return self.backbone(positions, inputs_embeds)

    def compute_logits(self, hidden_states: torch.Tensor, sampling_metadata: Any = None) -> torch.Tensor:
        return self.embeddings.logits(hidden_states)

    def sample(self, logits: torch.Tensor, sampling_metadata: SamplingMetadata) -> SamplerOutput:
        assert self._sampler is not None
        # Ours go unused, and the runner's rewinding of one after a partial prefill raises on a CPU.
        sampling_metadata.generators.clear()
        tokens = self._sampler.draw(logits, sampling_metadata.output_token_ids)
        return SamplerOutput(sampled_token_ids=tokens[:, None], logprobs_tensors=None)

    def tokens_left(self, made: Sequence[int]) -> int:
        """The most that any request of the batch may still make, and that all of them have positions for."""
        wanted = max(request["token_limit"] - count for request, count in zip(self._requests, made, strict=True))
        return min(wanted, SPEECH_POSITIONS - max(made))

    def continuation(
        self, forward: Callable[[torch.Tensor], torch.Tensor], lengths: Sequence[int], count: int
    ) -> Callable[[torch.Tensor], torch.Tensor]:
        """From the batch's newest tokens to the next logits, up to `count` times. `lengths` do not count the first."""
        assert self._sampler is not None
        self._sampler.prepare_draws(count)
        starts = [length - patches.span_of(request)[1] for request, length in zip(self._requests, lengths, strict=True)]
        positions = to_device(starts, torch.long, self.embeddings.speech_emb.weight.device)
        weights = to_device([request["cfg_weight"] for request in self._requests], torch.float32, positions.device)

        def next_logits(tokens: torch.Tensor) -> torch.Tensor:
            rows = self.embeddings.speech_rows(tokens, positions.add_(1))
            return self.compute_logits(forward(self.backbone.pack(rows, weights)))

        return next_logits

    def draw_next(self, logits: torch.Tensor) -> torch.Tensor:
        assert self._sampler is not None
        return self._sampler.draw_next(logits)
