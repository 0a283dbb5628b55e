"""Speech to speech tokens: CosyVoice 2's tokenizer, for clips of up to 30 s.

The `s3tokenizer` package has the same network, but importing it takes as long as encoding a clip.
"""

from collections.abc import Sequence

import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from vllm_omni_chatterbox.model.constants import HEAD_SIZE
from vllm_omni_chatterbox.model.dimensions import S3GenDimensions
from vllm_omni_chatterbox.model.layers import attend, rotated, within, zero_padding

BANDS = 128
MEMORY_FRAMES = 31
DIGITS, LEVELS = 8, 3  # a token is a number of eight digits in base three
SQUEEZE = 0.999  # the model was trained with it
ROTARY_BASE = 10_000


class MemoryAttention(nn.Module):
    """Beside attention, each frame gets a filtered sum of its neighbours' values."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(width, width), nn.Linear(width, width, bias=False)
        self.value, self.out = nn.Linear(width, width), nn.Linear(width, width)
        self.fsmn_block = nn.Conv1d(width, width, MEMORY_FRAMES, padding="same", groups=width, bias=False)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        value, mask = zero_padding(self.value(x), lengths), within(lengths, x.shape[1])[:, None, None]
        query, key = _turned(self.query(x), turns), _turned(self.key(x), turns)
        return self.out(attend(query, key, value, x.shape[2] // HEAD_SIZE, mask)) + value + self.fsmn_block(value.mT).mT


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.attn, self.attn_ln = MemoryAttention(width), nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        self.mlp_ln = nn.LayerNorm(width)

    def forward(self, x: torch.Tensor, lengths: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
        x = x + self.attn(self.attn_ln(x), lengths, turns)
        return x + self.mlp(self.mlp_ln(x))


class Encoder(nn.Module):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.conv1, self.conv2 = (nn.Conv1d(inputs, width, 3, stride=2, padding=1) for inputs in (BANDS, width))
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))

    def forward(self, x: torch.Tensor, lengths: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        for halve in self.conv1, self.conv2:
            x, lengths = F.gelu(halve(zero_padding(x, lengths).mT)).mT, (lengths + 1) // 2
        speeds = 1 / ROTARY_BASE ** (torch.arange(0, HEAD_SIZE, 2, device=x.device) / HEAD_SIZE)
        turns = torch.arange(x.shape[1], device=x.device)[:, None, None] * speeds
        for block in self.blocks:
            x = block(x, lengths, turns)
        return x, lengths


class SpeechTokenizer(nn.Module):
    def __init__(self, size: S3GenDimensions) -> None:
        super().__init__()
        self.encoder = Encoder(size.tokenizer_width, size.tokenizer_layers)
        codebook = nn.ModuleDict({"project_down": nn.Linear(size.tokenizer_width, DIGITS)})
        self.quantizer = nn.ModuleDict({"_codebook": codebook})

    def tokenize(self, mels: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Each clip's `whisper_log_mel` in, 25 ids a second out."""
        lengths = torch.tensor([len(mel) for mel in mels], device=mels[0].device)
        hidden, counts = self.encoder(pad_sequence(list(mels), batch_first=True), lengths)
        digits = (SQUEEZE * self.get_submodule("quantizer._codebook.project_down")(hidden).tanh()).round().long() + 1
        tokens = (digits * LEVELS ** torch.arange(DIGITS, device=digits.device)).sum(-1)
        return [row[:count] for row, count in zip(tokens, counts.tolist(), strict=True)]


def _turned(x: torch.Tensor, turns: torch.Tensor) -> torch.Tensor:
    """Rotary positions, for `[batch, time, channels]`."""
    return rotated(x.unflatten(-1, (-1, HEAD_SIZE)), turns.cos(), turns.sin()).flatten(-2)
