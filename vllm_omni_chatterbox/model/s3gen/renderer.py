"""Turns the waiting tokens of many utterances into samples, with each network run on batches."""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch

from vllm_omni_chatterbox.model.constants import (
    AUDIO_TOKENS,
    FRAMES_PER_TOKEN,
    MEL_BANDS,
    SAMPLES_PER_FRAME,
    XVECTOR_SIZE,
)
from vllm_omni_chatterbox.model.onednn import use_onednn
from vllm_omni_chatterbox.model.s3gen.batching import Batched, Capture, Row, group_rows
from vllm_omni_chatterbox.model.s3gen.flow import Flow, FlowRow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT
from vllm_omni_chatterbox.model.s3gen.utterance import Utterance
from vllm_omni_chatterbox.model.s3gen.watermark import Perth

logger = logging.getLogger(__name__)

# Shapes with a CUDA graph. Without one, cuDNN and cuFFT would plan anew for nearly every batch.
GRAPH_ROWS = (1, 2, 4, 8)
# These count the voice prompt's 314 or 500.
GRAPH_FLOW_FRAMES = (192, 256, 384, 448, 576, 640, 768, 896, 1024, 1280, 1536, 2048)
GRAPH_VOCODER_FRAMES = (64, 128, 192, 256, 320, 448, 640, 896, 1280, 2048)
VOCODER_FRAME_COST = 4  # in memory, beside a frame of the flow


class Renderer:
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
        self._flow_budget, self._vocoder_budget = max_batch_frames, max_batch_frames // VOCODER_FRAME_COST
        self._source = hift.m_source
        self._flow = Batched("flow", flow, device)
        self._pitch = Batched("pitch predictor", hift.f0_predictor, device)
        self._vocoder = Batched("vocoder", hift, device)
        self._watermark = None if watermark is None else Batched("watermark", watermark.to(device), device)

    @torch.inference_mode()
    def use_graphs(self, capture: Capture, row_counts: Sequence[int] = GRAPH_ROWS) -> int:
        """Returns how many graphs are in use."""

        def shapes(frame_counts: Sequence[int], budget: int) -> list[tuple[int, int]]:
            # A group is within the budget, but may round up to twice its rows.
            return [(rows, frames) for rows in row_counts for frames in frame_counts if rows * frames < 2 * budget]

        flow, vocoder = shapes(GRAPH_FLOW_FRAMES, self._flow_budget), shapes(GRAPH_VOCODER_FRAMES, self._vocoder_budget)
        self._flow.add_buckets(
            [(rows, frames // FRAMES_PER_TOKEN) for rows, frames in flow], _example_flow_row, capture
        )
        self._pitch.add_buckets(vocoder, lambda frames: _example_vocoder_row(frames)[:1], capture)
        self._vocoder.add_buckets(vocoder, _example_vocoder_row, capture)
        if self._watermark is not None:
            in_samples = [(rows, frames * SAMPLES_PER_FRAME) for rows, frames in vocoder]
            self._watermark.add_buckets(in_samples, lambda samples: (0.1 * torch.randn(samples),), capture)
        return sum(each.bucket_count for each in (self._flow, self._pitch, self._vocoder, self._watermark) if each)

    @torch.inference_mode()
    def render(self, utterances: Sequence[Utterance]) -> list[torch.Tensor | Exception]:
        """Each utterance's next samples, or the fault that it alone ran into."""
        results: list[torch.Tensor | Exception] = [torch.empty(0, dtype=torch.float32) for _ in utterances]
        work = {index: utterance for index, utterance in enumerate(utterances) if utterance.has_work}
        rows = {index: utterance.flow_row() for index, utterance in work.items()}
        frames = {index: len(row.noise) for index, row in rows.items()}
        mels = _in_groups(frames, self._flow_budget, lambda group: self.solve([rows[index] for index in group]))
        inputs = {index: work[index].with_context(mel) for index, mel in mels.items() if not isinstance(mel, Exception)}
        frames = {index: len(mel) for index, mel in inputs.items()}
        audio = _in_groups(frames, self._vocoder_budget, partial(self._vocode, work, inputs))
        for index, result in (mels | audio).items():
            if not isinstance(result, Exception) and not result.isfinite().all():
                result = ArithmeticError("the renderer produced samples that are not finite")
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
        rendered = self._vocoder(rows)
        audio = [work[index].shape(samples[: len(mels[index])]) for index, samples in zip(group, rendered, strict=True)]
        if self._watermark is not None:
            marked = self._watermark([(samples,) for samples in audio])
            audio = [row[: len(samples)] for row, samples in zip(marked, audio, strict=True)]
        return list(torch.cat(audio).cpu().split([len(samples) for samples in audio]))


def _in_groups(
    frames: dict[int, int], budget: int, run: Callable[[list[int]], list[torch.Tensor]]
) -> dict[int, torch.Tensor | Exception]:
    results: dict[int, torch.Tensor | Exception] = {}
    groups = list(group_rows(frames, budget, max(GRAPH_ROWS)))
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
