"""The vocoder's Snake and the zeroing of its padding as one Triton kernel, which reads and writes its input once."""

import torch
import triton
import triton.language as tl

BLOCK = 1024


@triton.jit
def snake_block(x, alpha, lengths, output, row_size, channels, block: tl.constexpr):  # type: ignore[no-untyped-def]
    row = tl.program_id(1).to(tl.int64)
    places = tl.program_id(0) * block + tl.arange(0, block)
    inside = places < row_size
    values = tl.load(x + row * row_size + places, mask=inside, other=0.0)
    rates = tl.load(alpha + places % channels)
    sines = tl.sin(values * rates)
    result = values + sines * sines / (rates + 1e-9)
    is_padding = places >= tl.load(lengths + row) * channels
    tl.store(output + row * row_size + places, tl.where(is_padding, 0.0, result), mask=inside)


def fused_snake(x: torch.Tensor, alpha: torch.Tensor, lengths: torch.Tensor | None) -> torch.Tensor:
    rows, frames, channels = x.shape
    if lengths is None:
        lengths = torch.full((rows,), frames, device=x.device)
    x, row_size = x.contiguous(), frames * channels
    output = torch.empty_like(x)
    snake_block[triton.cdiv(row_size, BLOCK), rows](x, alpha, lengths, output, row_size, channels, block=BLOCK)
    return output
