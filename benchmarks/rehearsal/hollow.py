"""Both stages on a GPU's way, less the arithmetic. What remains is the host's share; the audio means nothing."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from vllm.v1.attention.backends import flash_attn

from benchmarks.rehearsal import talker
from benchmarks.rehearsal.recorded_graph import RecordedGraph
from vllm_omni_chatterbox.host.cpu.workers import GenerationWorker
from vllm_omni_chatterbox.stages.talker.sampler import VOCABULARY


class TalkerWorker(talker.TalkerWorker):
    def compile_or_warm_up_model(self) -> Any:
        result, runner = super().compile_or_warm_up_model(), self.model_runner
        RecordedGraph.replay = lambda self: None  # type: ignore[method-assign]
        flash_attn.reshape_and_cache_flash = flash_attn.flash_attn_varlen_func = lambda *_, **__: None
        sizes = self.compilation_config.cudagraph_capture_sizes
        runner._checked = {(rows, held_prompt) for rows in sizes for held_prompt in (False, True)}
        logits = torch.zeros(self.scheduler_config.max_num_seqs, VOCABULARY)
        runner.model.embeddings.logits = lambda hidden: logits[: len(hidden)]
        for graph in runner.model._graphs:
            graph._replay().fill_(1)  # a token of speech, so that each request runs to its limit
        return result


class Code2WavWorker(GenerationWorker):
    def compile_or_warm_up_model(self) -> Any:
        model = self.model_runner.model
        model._renderer.use_graphs(_run_only_for_its_check)
        source = model._renderer._hift.m_source
        source.forward = partial(_on_one_frame, source.forward)
        model._slice_seconds = math.inf
        return super().compile_or_warm_up_model()


def _run_only_for_its_check(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    outputs: list[torch.Tensor] = []

    def replay() -> torch.Tensor:
        if not outputs:
            outputs.append(run())
        return outputs[0]

    return replay


def _on_one_frame(source: Any, f0: torch.Tensor, phases: torch.Tensor, noise: torch.Tensor) -> Any:
    """It runs outside the graphs, so its calls count."""
    return noise, source(f0[:1], phases, noise[:1])[1].expand(len(f0), -1)
