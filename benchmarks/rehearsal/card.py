"""How long a card takes: an H100's kernels, as timed outside the server, or some times longer."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vllm_omni_chatterbox.engines.omni.gpu.code2wav_memory import MOST_BATCH_FRAMES, MOST_GUIDED_BATCH_FRAMES
from vllm_omni_chatterbox.model.constants import FRAMES_PER_TOKEN
from vllm_omni_chatterbox.model.s3gen import shapes

TALKER_MILLISECONDS = 2  # for a token of each row
VOCODER_CONTEXT_FRAMES = 18


@dataclass(frozen=True)
class Card:
    guided: bool
    slowness: float

    @property
    def max_frames(self) -> int:
        return MOST_GUIDED_BATCH_FRAMES if self.guided else MOST_BATCH_FRAMES

    @property
    def token_seconds(self) -> float:
        return self.slowness * TALKER_MILLISECONDS / 1000

    def batch_seconds(self, flow_frames: Sequence[int], tokens: Sequence[int]) -> float:
        """Code2wav's, for chunks of these sizes. Each graph has a fixed cost, and one for each of its frames."""
        passes, branches = (10, 2) if self.guided else (2, 1)
        mels = [FRAMES_PER_TOKEN * count + VOCODER_CONTEXT_FRAMES for count in tokens]
        flow = self._padded(flow_frames, shapes.flow_shapes(self.max_frames), shapes.FLOW_OVERHEAD)
        vocoder = self._padded(mels, shapes.vocoder_shapes(), shapes.VOCODER_OVERHEAD)
        milliseconds = sum(1.4 + frames / 1536 + passes * (2.8 + branches * frames / 1213) for frames in flow)
        return self.slowness * (milliseconds + sum(2 + 0.009 * frames for frames in vocoder)) / 1000

    def _padded(self, lengths: Sequence[int], graphs: list[shapes.Shape], overhead: int) -> Iterator[int]:
        for group in shapes.plan_groups(dict(enumerate(lengths)), graphs, overhead, self.max_frames):
            shape = len(group), max(lengths[row] for row in group)
            rows, length = shapes.smallest_fit(graphs, *shape) or shape
            yield rows * length
