"""A request's randomness, as a function of its seed and a position.

Nothing is carried from one draw to the next, so neither batching, preemption, chunking nor the device
changes what a request draws.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from hashlib import blake2b

import torch

from vllm_omni_chatterbox.model.constants import MEL_BANDS, SAMPLES_PER_FRAME

BLOCK_FRAMES = 64
HISS_SAMPLES = 2**21  # 87 s, which is more than a segment lasts


@dataclass(frozen=True)
class Noise:
    seed: int

    def token_draw(self, step: int) -> float:
        """Uniform in [0, 1), for the talker's token number `step`."""
        return (self._hash("token", step) >> 11) / 2**53

    def mel(self, start: int, end: int) -> torch.Tensor:
        """Where the flow starts, `[frames, bands]`. Frames count from the voice prompt's first.

        Blocks are drawn from their starts. The last is drawn only as far as needed, which changes no value.
        """
        first = start - start % BLOCK_FRAMES
        frames, generator = torch.empty(end - first, MEL_BANDS, dtype=torch.float32, device="cpu"), torch.Generator()
        for offset in range(0, end - first, BLOCK_FRAMES):
            generator.manual_seed(self._hash("mel", (first + offset) // BLOCK_FRAMES))
            frames[offset : offset + BLOCK_FRAMES].normal_(generator=generator)
        return frames[start - first :]

    def source(self, start: int, end: int) -> torch.Tensor:
        """The vocoder's excitation noise, `[frames, samples]`. Do not write to it.

        It is a stretch of one long loop, as drawing every sample would take an eighth of code2wav's host time.
        """
        first = (self._hash("source", 0) + start * SAMPLES_PER_FRAME) % HISS_SAMPLES
        last = first + (end - start) * SAMPLES_PER_FRAME
        samples = _hiss()[first:last]
        while len(samples) < last - first:
            samples = torch.cat([samples, _hiss()[: last - first - len(samples)]])
        return samples.view(end - start, SAMPLES_PER_FRAME)

    def phases(self, harmonics: int) -> torch.Tensor:
        """Where each harmonic starts, in cycles. The fundamental starts at 0."""
        generator = torch.Generator().manual_seed(self._hash("phase", 0))
        phases = torch.rand(harmonics, generator=generator, dtype=torch.float64, device="cpu")
        phases[0] = 0
        return phases

    def _hash(self, purpose: str, index: int) -> int:
        digest = blake2b(f"{self.seed} {purpose} {index}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")


def token_draws(seeds: Sequence[int], starts: Sequence[int], count: int) -> torch.Tensor:
    """`Noise.token_draw` for `count` tokens of each row at once, `[count, rows]`."""
    digests = bytearray()
    for seed, start in zip(seeds, starts, strict=True):
        of_row = blake2b(b"%d token " % seed, digest_size=8)
        for step in range(start, start + count):
            of_step = of_row.copy()
            of_step.update(b"%d" % step)
            digests += of_step.digest()
    hashes = torch.frombuffer(digests, dtype=torch.long).view(-1, count).T
    return (hashes >> 11 & 2**53 - 1).double() / 2**53


@cache
@torch.inference_mode(False)  # whoever asks first
def _hiss() -> torch.Tensor:
    return torch.randn(HISS_SAMPLES, generator=torch.Generator().manual_seed(0), dtype=torch.float32, device="cpu")
