"""Both stages on a GPU's way, less the arithmetic. What remains is the host's share; the audio means nothing."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from vllm.v1.attention.backends import flash_attn

from benchmarks.rehearsal import talker
from benchmarks.rehearsal.recorded_graph import RecordedGraph
from vllm_omni_chatterbox.engines.omni.cpu.workers import GenerationWorker
from vllm_omni_chatterbox.model.s3gen.batching import Batched, Row, _Bucket
from vllm_omni_chatterbox.stages.talker.sampler import VOCABULARY

LONGEST_IN_FRAMES = 4096


class TalkerWorker(talker.TalkerWorker):
    def warmed_up(self) -> None:
        runner = self.model_runner
        RecordedGraph.replay = lambda self: None  # type: ignore[method-assign]
        flash_attn.reshape_and_cache_flash = flash_attn.flash_attn_varlen_func = lambda *_, **__: None
        logits = torch.zeros(self.scheduler_config.max_num_seqs, VOCABULARY)
        runner.model.embeddings.logits = lambda hidden: logits[: len(hidden)]
        for graph in runner.model._graphs:
            graph._replay().fill_(1)  # a token of speech, so that each request runs to its limit


class Code2WavWorker(GenerationWorker):
    def compile_or_warm_up_model(self) -> Any:
        model = self.model_runner.model
        Batched._add_graph = _add_hollow_graph  # type: ignore[method-assign, assignment]
        model._turns.renderer.use_graphs(None)
        source = model._turns.renderer._hift.m_source
        source.forward = partial(_on_one_frame, source.forward)
        model._turns._slice_seconds = math.inf
        return super().compile_or_warm_up_model()


def _add_hollow_graph(self: Batched, rows: int, length: int, example: Callable[[int], Row], _: None) -> None:
    """Its buffers are real, and its output is one short row's, repeated."""
    inputs = [self._buffer(slot, part.expand(rows, *part.shape)) for slot, part in enumerate(example(length))]
    brief = example(9600 if length > LONGEST_IN_FRAMES else 8)  # the watermark's length is in samples
    made = self._network(None, *(part[None] for part in brief))
    output = made[:, :1].expand(rows, length * made.shape[1] // len(brief[0]), *made.shape[2:])
    output = self._buffer(len(inputs), output).copy_(output)
    self._graphs[rows, length] = _Bucket(torch.empty(rows, dtype=torch.long), inputs), lambda: output


def _on_one_frame(source: Any, f0: torch.Tensor, phases: torch.Tensor, noise: torch.Tensor) -> Any:
    """It runs outside the graphs, so its calls count."""
    return noise, source(f0[:, :1], phases, noise[:, :1])[1].expand(*f0.shape, -1)
