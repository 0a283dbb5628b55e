"""What the two stages know of a speaker."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from vllm_omni_chatterbox.checkpoint.weight_file import read_pickled_tensors
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.model.constants import AUDIO_TOKENS, FRAMES_PER_TOKEN, SPEAKER_SIZE
from vllm_omni_chatterbox.model.s3gen.utterance import FlowPrompt


@dataclass(frozen=True)
class EncodedVoice:
    speaker: torch.Tensor
    talker_tokens: torch.Tensor
    flow: FlowPrompt

    def __post_init__(self) -> None:
        if self.speaker.shape != (SPEAKER_SIZE,) or not self.speaker.isfinite().all():
            raise ValueError(f"the speaker vector is not {SPEAKER_SIZE} finite numbers")
        if not len(self.talker_tokens) or not 0 <= self.talker_tokens.min() <= self.talker_tokens.max() < AUDIO_TOKENS:
            raise ValueError("the talker's voice prompt is not made of audio tokens")

    @cached_property
    def talker_digest(self) -> str:
        return hashlib.sha256(self.speaker.numpy().tobytes() + self.talker_tokens.numpy().tobytes()).hexdigest()

    @cached_property
    def packed_for_talker(self) -> bytes:
        return _packed(self.speaker, self.talker_tokens)

    @cached_property
    def packed_for_flow(self) -> bytes:
        return _packed(self.flow.tokens, self.flow.mel, self.flow.xvector)


def _packed(*parts: torch.Tensor) -> bytes:
    """As float32, which holds every token's id exactly."""
    return b"".join(np.ascontiguousarray(part.numpy(), "<f4").data for part in parts)


def matched_prompt(tokens: torch.Tensor, mel: torch.Tensor, xvector: torch.Tensor) -> FlowPrompt:
    """Cut to whole tokens. Resemble keeps an odd last frame, which costs its output its first one."""
    count = min(len(tokens), len(mel) // FRAMES_PER_TOKEN)
    return FlowPrompt(tokens[:count].clone(), mel[: FRAMES_PER_TOKEN * count].contiguous(), xvector)


def read_built_in_voice(path: Path) -> EncodedVoice:
    saved = read_pickled_tensors(path)
    try:
        talker, flow = saved["t3"], saved["gen"]
        # A file that Resemble's package saved after a synthesis holds its ids as floats.
        return EncodedVoice(
            talker["speaker_emb"].detach().float().flatten(),
            talker["cond_prompt_speech_tokens"].long().flatten(),
            matched_prompt(
                flow["prompt_token"].long().flatten(),
                flow["prompt_feat"].detach().float()[0],
                flow["embedding"].detach().float().flatten(),
            ),
        )
    except (KeyError, TypeError, AttributeError, IndexError, ValueError) as error:
        raise CheckpointError(f"{path} is not a Chatterbox voice ({type(error).__name__}: {error})") from error
