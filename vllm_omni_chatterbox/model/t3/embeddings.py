"""All of T3 but its transformer: what turns a voice, text and speech into rows, and the output head."""

import torch
from torch import nn

from vllm_omni_chatterbox.model.constants import (
    END_OF_SPEECH,
    PERCEIVER_QUERIES,
    SPEAKER_SIZE,
    SPEECH_POSITIONS,
    TEXT_POSITIONS,
)
from vllm_omni_chatterbox.model.dimensions import TalkerDimensions
from vllm_omni_chatterbox.model.layers import attend
from vllm_omni_chatterbox.model.onednn import use_onednn

PERCEIVER_HEADS = 4


class PerceiverAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.to_q, self.to_k, self.to_v, self.proj_out = (nn.Linear(width, width) for _ in range(4))

    def forward(self, queries: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
        source = self.norm(source)
        heard = attend(self.to_q(self.norm(queries)), self.to_k(source), self.to_v(source), PERCEIVER_HEADS)
        return queries + self.proj_out(heard)


class Perceiver(nn.Module):
    """Sums up a voice prompt of any length in a fixed number of rows."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.pre_attention_query = nn.Parameter(torch.empty(1, PERCEIVER_QUERIES, width))
        self.attn = PerceiverAttention(width)

    def forward(self, prompt: torch.Tensor) -> torch.Tensor:
        summary = self.attn(self.pre_attention_query, prompt[None])
        return self.attn(summary, summary)[0]


class Positions(nn.Module):
    def __init__(self, rows: int, width: int) -> None:
        super().__init__()
        self.emb = nn.Embedding(rows, width)


class EmbeddingsAndHead(nn.Module):
    """Rows are `[tokens, branches, width]`. Branch 1, where there is one, is the unconditional one."""

    branches = 1
    start_rows = 1  # how often the start-of-speech token closes the prompt

    def __init__(self, size: TalkerDimensions, *, head_bias: bool = True) -> None:
        super().__init__()
        self.cond_enc = nn.ModuleDict({"spkr_enc": nn.Linear(SPEAKER_SIZE, size.width)})
        self.text_emb = nn.Embedding(size.text_vocabulary, size.width)
        self.speech_emb = nn.Embedding(size.speech_vocabulary, size.width)
        self.speech_head = nn.Linear(size.width, size.speech_vocabulary, bias=head_bias)

    @staticmethod
    def count_voice_rows(prompt_tokens: int) -> int:
        return 1 + prompt_tokens

    def voice_rows(self, speaker: torch.Tensor, tokens: torch.Tensor, exaggeration: float) -> torch.Tensor:
        return torch.cat([self.cond_enc["spkr_enc"](speaker[None]), self.speech_emb(tokens)])[:, None]

    def text_rows(self, ids: torch.Tensor, first_position: int) -> torch.Tensor:
        return self.text_emb(ids).float()[:, None]

    def speech_rows(self, ids: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        return self.speech_emb(ids)[:, None]

    def span_rows(
        self,
        ids: torch.Tensor,
        start: int,
        prompt_length: int,
        speaker: torch.Tensor,
        voice_tokens: torch.Tensor,
        exaggeration: float,
    ) -> torch.Tensor:
        """Embed any slice of a sequence `[voice, text, start of speech, speech]` that begins at `start`.

        Everything follows from the offset, so a chunked prefill, a prefix-cache hit and the
        recomputation after a preemption need no state.
        """
        end = start + len(ids)
        text_start = self.count_voice_rows(len(voice_tokens))
        speech_start = prompt_length - self.start_rows
        parts = []
        if start < text_start:
            voice = self.voice_rows(speaker.to(ids.device), voice_tokens.to(ids.device), exaggeration)
            parts.append(voice[start:end])
        if (first := max(start, text_start)) < (last := min(end, speech_start)):
            parts.append(self.text_rows(ids[first - start : last - start], first - text_start))
        if (first := max(start, speech_start)) < end:
            positions = speech_position(torch.arange(first, end, device=ids.device), prompt_length)
            parts.append(self.speech_rows(ids[first - start :], positions))
        return torch.cat(parts)

    def prepare(self) -> None:
        """Llama's head has rows past the end-of-speech id, which mean nothing."""
        for parameter in self.speech_head.parameters():
            parameter.data = parameter.data[: END_OF_SPEECH + 1].clone()

    def tune_for_cpu(self, *, half_text: bool) -> None:
        use_onednn(self)
        if half_text:
            self.text_emb.half()  # Turbo's is a third as large as its transformer

    def logits(self, hidden: torch.Tensor) -> torch.Tensor:
        return self.speech_head(hidden.float())


class GuidedEmbeddingsAndHead(EmbeddingsAndHead):
    """The Llama variants add a perceiver, exaggeration, learned positions and guidance."""

    branches = 2
    start_rows = 2

    def __init__(self, size: TalkerDimensions) -> None:
        super().__init__(size, head_bias=False)
        self.cond_enc["perceiver"] = Perceiver(size.width)
        self.cond_enc["emotion_adv_fc"] = nn.Linear(1, size.width, bias=False)
        self.text_pos_emb = Positions(TEXT_POSITIONS, size.width)
        self.speech_pos_emb = Positions(SPEECH_POSITIONS, size.width)

    @staticmethod
    def count_voice_rows(prompt_tokens: int) -> int:
        return 1 + PERCEIVER_QUERIES + 1

    def voice_rows(self, speaker: torch.Tensor, tokens: torch.Tensor, exaggeration: float) -> torch.Tensor:
        prompt = self.speech_emb(tokens) + self.speech_pos_emb.emb.weight[: len(tokens)]
        rows = [
            self.cond_enc["spkr_enc"](speaker[None]),
            self.cond_enc["perceiver"](prompt),
            self.cond_enc["emotion_adv_fc"](speaker.new_full((1, 1), exaggeration)),
        ]
        return torch.cat(rows)[:, None].expand(-1, self.branches, -1)

    def text_rows(self, ids: torch.Tensor, first_position: int) -> torch.Tensor:
        positions = self.text_pos_emb.emb.weight[first_position : first_position + len(ids)]
        return torch.stack([self.text_emb(ids) + positions, positions], dim=1)

    def speech_rows(self, ids: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        rows = self.speech_emb(ids) + self.speech_pos_emb.emb(positions)
        return rows[:, None].expand(-1, self.branches, -1)


EMBEDDINGS_AND_HEAD: dict[str, type[EmbeddingsAndHead]] = {"llama": GuidedEmbeddingsAndHead, "gpt2": EmbeddingsAndHead}


def speech_position(index: torch.Tensor, prompt_length: int | torch.Tensor) -> torch.Tensor:
    """0 for the start-of-speech rows, then k for the k-th generated token."""
    return (index - prompt_length + 1).clamp(min=0)


def guided(hidden: torch.Tensor, cfg_weights: torch.Tensor) -> torch.Tensor:
    """From `[tokens, branches, width]` to `[tokens, width]`. The head is linear, so this guides the logits."""
    conditional, unconditional = hidden[:, 0], hidden[:, -1]
    return conditional + cfg_weights[:, None] * (conditional - unconditional)
