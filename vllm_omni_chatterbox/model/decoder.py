"""Turns the waiting tokens of many utterances into samples, with each network run on batches."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch

from vllm_omni_chatterbox.model.batching import Batched, Capture, Row, group_rows
from vllm_omni_chatterbox.model.constants import (
    AUDIO_TOKENS,
    FRAMES_PER_TOKEN,
    MEL_BANDS,
    SAMPLES_PER_FRAME,
    XVECTOR_SIZE,
)
from vllm_omni_chatterbox.model.flow import Flow, FlowRow
from vllm_omni_chatterbox.model.hift import HiFT
from vllm_omni_chatterbox.model.onednn import use_onednn
from vllm_omni_chatterbox.model.utterance import Utterance
from vllm_omni_chatterbox.model.watermark import Perth

logger = logging.getLogger(__name__)

# Shapes with a CUDA graph. Anything larger keeps a GPU busy without one.
GRAPH_ROWS = (1, 2, 4, 8)
GRAPH_FLOW_FRAMES = (192, 256, 384, 448, 576, 640, 768, 1024)  # with the voice prompt's 314 or 500
GRAPH_VOCODER_FRAMES = (64, 128, 192, 320, 448)


class Decoder:
    def __init__(
        self,
        flow: Flow,
        hift: HiFT,
        watermark: Perth | None,
        device: torch.device,
        *,
        fp16_estimator: bool = False,
        max_batch_frames: int = 8192,
    ) -> None:
        """Takes the networks over, and tunes them for `device`."""
        flow, hift = flow.to(device), hift.to(device)
        if fp16_estimator:
            flow.estimator.half()
        elif device.type == "cpu":
            use_onednn(flow)
        self._max_batch_frames = max_batch_frames
        self._source = hift.m_source
        self._flow = Batched("flow", flow, device)
        self._pitch = Batched("pitch predictor", hift.f0_predictor, device)
        self._render = Batched("vocoder", hift, device)
        self._watermark = None if watermark is None else Batched("watermark", watermark.to(device), device)

    @torch.inference_mode()
    def use_graphs(self, capture: Capture, row_counts: Sequence[int] = GRAPH_ROWS) -> int:
        """Returns how many graphs are in use."""

        def shapes(frame_counts: Sequence[int], frames_per_step: int = 1) -> list[tuple[int, int]]:
            # A group is within the budget, but may round up to twice its rows.
            fit = [(rows, n) for rows in row_counts for n in frame_counts if rows * n < 2 * self._max_batch_frames]
            return [(rows, frames // frames_per_step) for rows, frames in fit]

        self._flow.add_buckets(shapes(GRAPH_FLOW_FRAMES, FRAMES_PER_TOKEN), _example_flow_row, capture)
        self._pitch.add_buckets(shapes(GRAPH_VOCODER_FRAMES), lambda frames: _example_vocoder_row(frames)[:1], capture)
        self._render.add_buckets(shapes(GRAPH_VOCODER_FRAMES), _example_vocoder_row, capture)
        return sum(network.bucket_count for network in (self._flow, self._pitch, self._render))

    @torch.inference_mode()
    def decode(self, utterances: Sequence[Utterance]) -> list[torch.Tensor | Exception]:
        """Each utterance's next samples, or the fault that it alone ran into."""
        results: list[torch.Tensor | Exception] = [torch.empty(0, dtype=torch.float32) for _ in utterances]
        work = {index: utterance for index, utterance in enumerate(utterances) if utterance.has_work}
        rows = {index: utterance.flow_row() for index, utterance in work.items()}
        mels = self._in_groups(
            {index: len(row.noise) for index, row in rows.items()}, lambda group: self.solve([rows[i] for i in group])
        )
        inputs = {index: work[index].with_context(mel) for index, mel in mels.items() if not isinstance(mel, Exception)}
        audio = self._in_groups({index: len(mel) for index, mel in inputs.items()}, partial(self._vocode, work, inputs))
        for index, result in (mels | audio).items():
            if not isinstance(result, Exception) and not result.isfinite().all():
                result = ArithmeticError("the decoder produced samples that are not finite")
            results[index] = result if isinstance(result, Exception) else work[index].release(result)
        return results

    def solve(self, rows: Sequence[FlowRow]) -> list[torch.Tensor]:
        """The mel of each row's new tokens."""
        mels = self._flow(rows)
        return [mel[len(row.prompt_mel) : len(row.noise)] for mel, row in zip(mels, rows, strict=True)]

    def _vocode(
        self, work: dict[int, Utterance], mels: dict[int, torch.Tensor], group: list[int]
    ) -> list[torch.Tensor]:
        pitches = self._pitch([(mels[index],) for index in group])
        rows = [
            (mels[index], work[index].excite(mels[index], pitch[: len(mels[index])], self._source))
            for index, pitch in zip(group, pitches, strict=True)
        ]
        rendered = self._render(rows)
        audio = [work[index].shape(samples[: len(mels[index])]) for index, samples in zip(group, rendered, strict=True)]
        if self._watermark is not None:
            marked = self._watermark([(samples,) for samples in audio])
            audio = [row[: len(samples)] for row, samples in zip(marked, audio, strict=True)]
        return list(torch.cat(audio).cpu().split([len(samples) for samples in audio]))

    def _in_groups(
        self, frames: dict[int, int], run: Callable[[list[int]], list[torch.Tensor]]
    ) -> dict[int, torch.Tensor | Exception]:
        results: dict[int, torch.Tensor | Exception] = {}
        groups = list(group_rows(frames, self._max_batch_frames, max(GRAPH_ROWS)))
        while groups:
            group = groups.pop()
            try:
                results.update(zip(group, run(group), strict=True))
            except Exception as fault:
                if len(group) == 1:
                    results[group[0]] = fault
                else:
                    logger.warning("A batch of %d rows failed, so each is run alone: %s", len(group), fault)
                    groups += [[index] for index in group]
        return results


def _example_flow_row(tokens: int) -> FlowRow:
    frames = FRAMES_PER_TOKEN * tokens
    noise, prompt = torch.randn(2, frames, MEL_BANDS)
    return FlowRow(torch.randint(AUDIO_TOKENS, (tokens,)), prompt - 5, torch.randn(XVECTOR_SIZE), noise)


def _example_vocoder_row(frames: int) -> Row:
    return torch.randn(frames, MEL_BANDS) - 5, 0.1 * torch.randn(frames, SAMPLES_PER_FRAME)
