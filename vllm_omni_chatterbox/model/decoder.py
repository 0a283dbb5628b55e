"""Turns the waiting tokens of many utterances into samples, with shared flow solves."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch

from vllm_omni_chatterbox.model.flow import Flow, FlowRow
from vllm_omni_chatterbox.model.hift import HiFT
from vllm_omni_chatterbox.model.utterance import Utterance, Watermark

logger = logging.getLogger(__name__)

LEAST_SHARE_OF_LONGEST_ROW = 0.7  # a shorter row would be mostly padding


@dataclass(frozen=True)
class Decoder:
    flow: Flow
    hift: HiFT
    watermark: Watermark | None
    max_batch_frames: int = 8192

    @torch.inference_mode()
    def decode(self, utterances: Sequence[Utterance]) -> list[torch.Tensor | Exception]:
        """Each utterance's next samples, or the fault that it alone ran into."""
        results: list[torch.Tensor | Exception] = [torch.empty(0, dtype=torch.float32) for _ in utterances]
        rows = {index: utterance.flow_row() for index, utterance in enumerate(utterances) if utterance.has_work}
        for group in group_rows({index: len(row.noise) for index, row in rows.items()}, self.max_batch_frames):
            for index, mel in zip(group, self._solve([rows[index] for index in group]), strict=True):
                results[index] = mel if isinstance(mel, Exception) else self._vocode(utterances[index], mel)
        return results

    def _solve(self, rows: Sequence[FlowRow]) -> Sequence[torch.Tensor | Exception]:
        try:
            return self.flow(rows)
        except Exception as fault:
            if len(rows) == 1:
                return [fault]
            logger.warning("A flow solve of %d rows failed, so each is solved alone: %s", len(rows), fault)
        return [self._solve([row])[0] for row in rows]

    def _vocode(self, utterance: Utterance, mel: torch.Tensor) -> torch.Tensor | Exception:
        try:
            return utterance.vocode(mel, self.hift, self.watermark)
        except Exception as fault:
            return fault


def group_rows(frames: dict[int, int], max_batch_frames: int) -> Iterator[list[int]]:
    """Batch rows of like length, within a budget of padded frames. A row over the budget goes alone."""
    group: list[int] = []
    for index in sorted(frames, key=frames.__getitem__):
        longest = frames[index]
        if group and (
            (len(group) + 1) * longest > max_batch_frames or frames[group[0]] < LEAST_SHARE_OF_LONGEST_ROW * longest
        ):
            yield group
            group = []
        group.append(index)
    if group:
        yield group
