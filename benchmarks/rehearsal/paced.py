"""The hollow stages, which wait as long as a card would work. Each stage has that card to itself."""

import os
import time
from typing import Any

import torch

from benchmarks.rehearsal import hollow
from benchmarks.rehearsal.card import Card
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE, TOKENS_PER_SECOND
from vllm_omni_chatterbox.model.steps import Steps

CARD = Card(guided=False, slowness=float(os.environ["CARD_SLOWNESS"]))


class TalkerWorker(hollow.TalkerWorker):
    def compile_or_warm_up_model(self) -> Any:
        result, embeddings = super().compile_or_warm_up_model(), self.model_runner.model.embeddings
        logits = embeddings.logits

        def paced(hidden: torch.Tensor) -> torch.Tensor:
            time.sleep(CARD.token_seconds)
            return logits(hidden)

        embeddings.logits = paced
        return result


class Code2WavWorker(hollow.Code2WavWorker):
    def compile_or_warm_up_model(self) -> Any:
        result, renderer = super().compile_or_warm_up_model(), self.model_runner.model._turns.renderer
        chunks, groups, frames = renderer._chunks, renderer._solver.groups, dict[int, int]()

        def noted(rows: dict[int, int]) -> Any:
            frames.update(rows)
            return groups(rows)

        def paced(*arguments: Any) -> Steps[Any]:
            started = time.monotonic()
            audio = yield from chunks(*arguments)
            tokens = [len(samples) * TOKENS_PER_SECOND // SAMPLE_RATE for samples in audio.values()]
            ends = started + CARD.batch_seconds([frames.pop(row) for row in audio], tokens)
            time.sleep(max(0, ends - time.monotonic()))
            return audio

        renderer._chunks, renderer._solver.groups = paced, noted
        return result
