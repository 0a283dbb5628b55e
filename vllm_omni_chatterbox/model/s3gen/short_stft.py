"""The vocoder's 16-point STFT as matrix products.

Unlike `torch.stft` and `torch.istft`, these can be captured in a CUDA graph, and let each row of a
padded batch end where it does.
"""

import torch
from torch import nn
from torch.nn import functional as F

from vllm_omni_chatterbox.model.layers import zero_padding

SIZE, HOP = 16, 4
BINS = SIZE // 2 + 1
EDGE = SIZE // 2


class ShortStft(nn.Module):
    """A spectrum is `[batch, frames, real parts then imaginary parts]`."""

    analysis: torch.Tensor
    synthesis: torch.Tensor
    weights: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        with torch.device("cpu"):  # no file holds these, so they cannot wait on the meta device
            window = torch.hann_window(SIZE, dtype=torch.float64)
            analysis = torch.fft.rfft(window.diag())
            unit = torch.eye(BINS, dtype=torch.complex128)
            synthesis = torch.fft.irfft(torch.cat([unit, 1j * unit])) * window
        self.register_buffer("analysis", torch.cat([analysis.real, analysis.imag], dim=1).float(), persistent=False)
        self.register_buffer("synthesis", synthesis.float(), persistent=False)
        self.register_buffer("weights", window.square().float(), persistent=False)

    def forward(self, samples: torch.Tensor, sample_counts: torch.Tensor | None) -> torch.Tensor:
        last = samples.shape[1] - 1 if sample_counts is None else sample_counts[:, None] - 1
        places = torch.arange(-EDGE, samples.shape[1] + EDGE, device=samples.device).abs()[None]
        mirrored = (last - (last - places).abs()).clamp(min=0).expand(len(samples), -1)
        return samples.gather(1, mirrored).unfold(1, SIZE, HOP) @ self.analysis

    def inverse(self, spectrum: torch.Tensor, frame_counts: torch.Tensor | None) -> torch.Tensor:
        frames = spectrum @ self.synthesis
        total, weight = (_overlap_add(zero_padding(x, frame_counts)) for x in (frames, self.weights.expand_as(frames)))
        return (total / weight.clamp(min=1e-11))[:, EDGE:-EDGE]


def _overlap_add(frames: torch.Tensor) -> torch.Tensor:
    parts = frames.split(HOP, dim=-1)
    shifted = [F.pad(part, (0, 0, shift, len(parts) - 1 - shift)) for shift, part in enumerate(parts)]
    return torch.stack(shifted).sum(0).flatten(1)
