"""Turns the waiting tokens of many utterances into samples, with each network run on batches."""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import torch

from vllm_omni_chatterbox.model.constants import MEL_BANDS, SAMPLES_PER_FRAME
from vllm_omni_chatterbox.model.graphs import Capture
from vllm_omni_chatterbox.model.layers import upload
from vllm_omni_chatterbox.model.onednn import use_onednn
from vllm_omni_chatterbox.model.s3gen import shapes, speedups
from vllm_omni_chatterbox.model.s3gen.batching import Batched, Row, padded
from vllm_omni_chatterbox.model.s3gen.estimator import AttentionKernel
from vllm_omni_chatterbox.model.s3gen.flow import Flow, FlowRow
from vllm_omni_chatterbox.model.s3gen.hift import HiFT, SnakeKernel
from vllm_omni_chatterbox.model.s3gen.solver import Solver
from vllm_omni_chatterbox.model.s3gen.utterance import Utterance
from vllm_omni_chatterbox.model.s3gen.watermark import Perth
from vllm_omni_chatterbox.model.steps import Steps, finish

logger = logging.getLogger(__name__)

Results = dict[int, torch.Tensor | Exception]


class Renderer:
    def __init__(
        self,
        flow: Flow,
        hift: HiFT,
        watermark: Perth | None,
        device: torch.device,
        *,
        fp16_estimator: bool = False,
        fp16_encoder: bool = False,
        attention: Callable[[], AttentionKernel] | None = None,
        snake: Callable[[], SnakeKernel] | None = None,
        max_batch_frames: int = 8192,
        solver: type[Solver] = Solver,
    ) -> None:
        """Takes the networks over, and tunes them for `device`.

        `attention` and `snake` load faster kernels. That attention and a 16-bit encoder need a 16-bit estimator.
        """
        exact, hift = flow.to(device), hift.to(device)
        if fp16_estimator:
            flow = speedups.in_half(exact, device, encoder=fp16_encoder)
        elif device.type == "cpu":
            use_onednn(flow)
        if attention and flow is not exact:
            speedups.use_attention(flow, attention, device)
        if snake:
            speedups.use_snake(hift, snake, device)
        self.device, self._max_frames = device, max_batch_frames
        self._solver = solver(flow, device, max_batch_frames)
        self._float32_solver = None if flow is exact else Solver(exact, device, max_frames=1)  # a row at a time
        self._hift = hift
        self._pitch = Batched("pitch predictor", hift.f0_predictor, device)
        self._vocoder = Batched("vocoder", hift, device)
        self._watermark = None if watermark is None else Batched("watermark", watermark.to(device), device)

    @torch.inference_mode()
    def use_graphs(
        self,
        capture: Capture,
        flow: Collection[shapes.Shape] | None = None,
        vocoder: Collection[shapes.Shape] | None = None,
    ) -> int:
        """Returns how many graphs are in use. `flow` and `vocoder` replace the usual shapes."""
        flow, vocoder = flow or shapes.flow_shapes(self._max_frames), vocoder or shapes.vocoder_shapes()
        count = self._solver.add_graphs(flow, capture)
        self._vocoder.add_graphs(vocoder, _example_vocoder_row, capture)
        self._pitch.add_graphs(shapes.extremes(vocoder), lambda frames: _example_vocoder_row(frames)[:1], capture)
        if self._watermark is not None:
            in_samples = [(rows, frames * SAMPLES_PER_FRAME) for rows, frames in vocoder]
            self._watermark.add_graphs(in_samples, lambda samples: (0.1 * torch.randn(samples),), capture)
        return count + sum(len(each.shapes) for each in (self._pitch, self._vocoder, self._watermark) if each)

    @torch.inference_mode()
    def render(self, utterances: Sequence[Utterance]) -> list[torch.Tensor | Exception]:
        """Each utterance's next samples, or the fault that it alone ran into."""
        return finish(self.render_in_steps(utterances))

    def render_in_steps(self, utterances: Sequence[Utterance]) -> Steps[list[torch.Tensor | Exception]]:
        """Other utterances may be rendered between two steps. Take each step in inference mode, as vLLM does."""
        results: list[torch.Tensor | Exception] = [torch.empty(0, dtype=torch.float32) for _ in utterances]
        work = {index: utterance for index, utterance in enumerate(utterances) if utterance.has_work}
        audio = yield from self._chunks(work, self._solver)
        overflowed = {index: work[index] for index, result in audio.items() if isinstance(result, FloatingPointError)}
        if overflowed and self._float32_solver:
            logger.warning("Chunks that were not finite in 16 bits are redone in float32, which is slower")
            audio |= yield from self._chunks(overflowed, self._float32_solver)
        for index, result in audio.items():
            results[index] = result if isinstance(result, Exception) else work[index].release(result)
        return results

    def solve(self, rows: Sequence[FlowRow]) -> list[torch.Tensor]:
        """The mel of each row's new tokens."""
        return finish(self._solver(rows))

    def _chunks(self, work: dict[int, Utterance], solver: Solver) -> Steps[Results]:
        """Only the last step waits for the device, so the host prepares each batch while the one before it runs."""
        rows = {index: utterance.flow_row() for index, utterance in work.items()}
        groups = solver.groups({index: row.noise.shape[0] for index, row in rows.items()})
        solved = yield from _in_groups(groups, lambda group: solver([rows[index] for index in group]))
        mels = {index: work[index].with_context(mel) for index, mel in _successes(solved).items()}
        frames = {index: mel.shape[0] for index, mel in mels.items()}
        budget = shapes.eager_vocoder_frames(self._max_frames)
        groups = shapes.plan_groups(frames, self._vocoder.shapes, shapes.VOCODER_OVERHEAD, budget)
        vocoded = yield from _in_groups(groups, partial(self._vocode, work, mels))
        made = _successes(vocoded)
        audio = yield from _in_groups([list(made)] if made else [], partial(_fetch, made))
        broken = [index for index, samples in _successes(audio).items() if not math.isfinite(samples.sum())]
        faults = {index: FloatingPointError("the renderer produced samples that are not finite") for index in broken}
        return solved | vocoded | audio | faults

    def _vocode(
        self, work: dict[int, Utterance], mels: dict[int, torch.Tensor], group: list[int]
    ) -> Steps[list[torch.Tensor]]:
        yield
        pitches = self._pitch([(mels[index],) for index in group])
        _, (f0, start_phases, noise) = padded(
            [work[index].source_row(pitch[: len(mels[index])]) for index, pitch in zip(group, pitches, strict=True)]
        )
        sources = self._hift.m_source(f0, start_phases, upload(noise, f0.device))
        rows = [
            (mels[index], work[index].with_source_context(mels[index], source, phases))
            for index, source, phases in zip(group, *sources, strict=True)
        ]
        rendered = yield from self._vocoder.in_steps(rows, self._hift.in_steps)
        audio = [work[index].shape(samples[: len(mels[index])]) for index, samples in zip(group, rendered, strict=True)]
        if self._watermark is not None:
            yield
            marked = self._watermark([(samples,) for samples in audio])
            audio = [row[: len(samples)] for row, samples in zip(marked, audio, strict=True)]
        return audio


def _in_groups(groups: Iterable[list[int]], run: Callable[[list[int]], Steps[list[torch.Tensor]]]) -> Steps[Results]:
    results: Results = {}
    pending = list(groups)
    while pending:
        group = pending.pop()
        try:
            results.update(zip(group, (yield from run(group)), strict=True))
        except Exception as fault:
            if len(group) == 1:
                results[group[0]] = fault
            else:
                logger.warning("A batch of %d rows failed, so each is run alone: %s", len(group), fault)
                pending += [[index] for index in group]
    return results


def _successes(results: Results) -> dict[int, torch.Tensor]:
    return {index: result for index, result in results.items() if not isinstance(result, Exception)}


def _fetch(audio: dict[int, torch.Tensor], group: list[int]) -> Steps[list[torch.Tensor]]:
    yield
    return _to_host([audio[index] for index in group])


def _to_host(audio: list[torch.Tensor]) -> list[torch.Tensor]:
    return list(torch.cat(audio).cpu().split([samples.shape[0] for samples in audio]))


def _example_vocoder_row(frames: int) -> Row:
    return torch.randn(frames, MEL_BANDS) - 5, 0.1 * torch.randn(frames, SAMPLES_PER_FRAME)
