"""A request's randomness, as a function of its seed and a position.

Nothing is carried from one draw to the next, so neither batching, preemption, chunking nor the device
changes what a request draws.
"""

import hashlib
from dataclasses import dataclass

import torch

from vllm_omni_chatterbox.model.constants import MEL_BANDS, SAMPLES_PER_FRAME

BLOCK_FRAMES = 64


@dataclass(frozen=True)
class Noise:
    seed: int

    def token_draw(self, step: int) -> float:
        """Uniform in [0, 1), for the talker's token number `step`."""
        return (self._hash("token", step) >> 11) / 2**53

    def mel(self, start: int, end: int) -> torch.Tensor:
        """Where the flow starts, `[frames, bands]`. Frames count from the voice prompt's first."""
        return self._frames("mel", start, end, MEL_BANDS)

    def source(self, start: int, end: int) -> torch.Tensor:
        """The vocoder's excitation noise, `[frames, samples]`."""
        return self._frames("source", start, end, SAMPLES_PER_FRAME)

    def phases(self, harmonics: int) -> torch.Tensor:
        """Where each harmonic starts, in cycles. The fundamental starts at 0."""
        generator = torch.Generator().manual_seed(self._hash("phase", 0))
        phases = torch.rand(harmonics, generator=generator, dtype=torch.float64, device="cpu")
        phases[0] = 0
        return phases

    def _frames(self, purpose: str, start: int, end: int, width: int) -> torch.Tensor:
        """Blocks are drawn from their starts. The last is drawn only as far as needed, which changes no value."""
        first = start - start % BLOCK_FRAMES
        frames, generator = torch.empty(end - first, width, dtype=torch.float32, device="cpu"), torch.Generator()
        for offset in range(0, end - first, BLOCK_FRAMES):
            generator.manual_seed(self._hash(purpose, (first + offset) // BLOCK_FRAMES))
            frames[offset : offset + BLOCK_FRAMES].normal_(generator=generator)
        return frames[start - first :]

    def _hash(self, purpose: str, index: int) -> int:
        digest = hashlib.blake2b(f"{self.seed} {purpose} {index}".encode(), digest_size=8).digest()
        return int.from_bytes(digest, "little")
