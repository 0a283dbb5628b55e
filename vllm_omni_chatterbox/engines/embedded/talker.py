"""The talker's batch, which requests join and leave between any two tokens, and the cache that they share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import torch

from vllm_omni_chatterbox.model.constants import END_OF_SPEECH, HEAD_SIZE
from vllm_omni_chatterbox.model.t3.embeddings import EmbeddingsAndHead, guided
from vllm_omni_chatterbox.model.t3.sampling import NOT_FINITE
from vllm_omni_chatterbox.model.t3.transformer import Transformer
from vllm_omni_chatterbox.request.prompt import Prompt
from vllm_omni_chatterbox.request.seeds import random_seed
from vllm_omni_chatterbox.stages.talker.sampler import BatchSampler

BLOCK_TOKENS = 32  # only whole blocks of a voice's rows are shared
CACHED_VOICES = 8
CPU = torch.device("cpu")


@dataclass(eq=False)
class Row:
    """One request in the talker."""

    prompt: Prompt
    information: Any
    tokens: list[int] = field(default_factory=list)
    blocks: list[int] = field(default_factory=list)

    @classmethod
    def of(cls, prompt: Prompt) -> Self:
        information = prompt.for_engine(caller_warns=True)["additional_information"]
        return cls(prompt, information | {"seed": random_seed() if prompt.seed is None else prompt.seed})

    @property
    def has_ended(self) -> bool:
        return self.tokens[-1] in (END_OF_SPEECH, NOT_FINITE) or len(self.tokens) >= self.prompt.token_limit


class Talker:
    """Only the transformer runs on its device. The rest is small, and the sampler needs float64."""

    def __init__(self, transformer: Transformer, embeddings: EmbeddingsAndHead, *, penalty_last: bool) -> None:
        self.transformer, self._embeddings, self._penalty_last = transformer, embeddings, penalty_last
        self.rows: list[Row] = []
        self._voices: dict[str, list[int]] = {}  # the blocks that hold their rows, the last used last
        shape = 0, embeddings.branches * transformer.size.width // HEAD_SIZE, BLOCK_TOKENS, 2 * HEAD_SIZE
        empty = torch.empty(shape, dtype=transformer.dtype, device=transformer.device)
        self._caches = [empty] * transformer.size.layers

    def begin(self, row: Row) -> torch.Tensor:
        """Adds `row` to the batch, reads its prompt and draws its first token. Returns the logits."""
        prompt, voice = row.prompt, row.prompt.voice
        row.blocks = list(self._voices.pop(prompt.voice_rows_key, ()))
        self.rows.append(row)
        start, exaggeration = len(row.blocks) * BLOCK_TOKENS, row.information["exaggeration"]
        ids = torch.tensor(prompt.token_ids[start:])
        inputs = self._embeddings.span_rows(ids, start, prompt.length, voice.speaker, voice.talker_tokens, exaggeration)
        logits = self._draw([row], inputs, torch.arange(start, prompt.length))
        if row.tokens != [NOT_FINITE]:
            self._voices = dict(list(self._voices.items())[1 - CACHED_VOICES :])
            self._voices[prompt.voice_rows_key] = row.blocks[: prompt.voice_rows // BLOCK_TOKENS]
        return logits

    def step(self) -> torch.Tensor:
        """Draws the next token of every row. Returns the logits."""
        ids, counts, lengths = torch.tensor(
            [(row.tokens[-1], len(row.tokens), row.prompt.length) for row in self.rows]
        ).T
        return self._draw(self.rows, self._embeddings.speech_rows(ids, counts), lengths + counts - 1)

    def _draw(self, rows: Sequence[Row], inputs: torch.Tensor, positions: torch.Tensor) -> torch.Tensor:
        for row in rows:
            while len(row.blocks) * BLOCK_TOKENS < row.prompt.length + len(row.tokens):
                row.blocks.append(self._free_block())
        hidden = self.transformer(inputs, positions, _padded(row.blocks for row in rows), self._caches)[-len(rows) :]
        requests = [row.information for row in rows]
        logits = self._embeddings.logits(guided(hidden, torch.tensor([each["cfg_weight"] for each in requests])))
        sampler = BatchSampler(requests, CPU, penalty_last=self._penalty_last)
        for row, token in zip(rows, sampler.draw(logits, [row.tokens for row in rows]).tolist(), strict=True):
            row.tokens.append(token)
        return logits

    def _free_block(self) -> int:
        """The lowest that no row and no voice holds, so that a CPU touches few pages. The cache grows as it must."""
        used = set[int]().union(*(row.blocks for row in self.rows), *self._voices.values())
        block = min(set(range(len(used) + 1)) - used)
        for layer, cache in enumerate(self._caches):
            if block == len(cache):
                self._caches[layer] = cache.new_empty(block * 3 // 2 + 32, *cache.shape[1:])
                self._caches[layer][:block] = cache
        return block


def _padded(tables: Iterable[list[int]]) -> torch.Tensor:
    return torch.nn.utils.rnn.pad_sequence([torch.tensor(table) for table in tables], batch_first=True)
