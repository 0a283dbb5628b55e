"""When each word of a known text is said. Whisper reads the text while it listens, and its attention shows where."""

import asyncio
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate

import numpy as np
import regex
import torch

from vllm_omni_chatterbox.audio.decode import Clip, Samples, resample
from vllm_omni_chatterbox.errors import CheckpointError
from vllm_omni_chatterbox.quality.recognizers import RATE
from vllm_omni_chatterbox.quality.whisper import load_whisper

DEFAULT_ALIGNER = "openai/whisper-base"
FRAME = 320  # samples for each position of Whisper's encoder
MOST_FRAMES, MOST_TOKENS = 1500, 440  # of one pass
LEAST_FRAMES = 250  # it was trained on 30 s, and loses its way in very little
PADDING_FRAMES = 50
# Longer speech is taken in parts. Where a part's words end is a guess, so only its first words are kept.
PART_FRAMES, PART_MARGIN, PART_KEPT = 1200, 1.1, 0.6
QUIET = 0.03  # of the loudest frame
PAUSE_FRAMES = 8  # a consonant's closure is shorter

_UNSPOKEN = regex.compile(r"[^\p{L}\p{M}\p{N}' ]")

Interval = tuple[float, float]


class WhisperAligner:
    def __init__(self, model: str) -> None:
        self._processor, self._model = load_whisper(model, "aligner")
        self._model.set_attn_implementation("eager")  # the faster kinds do not show their weights
        self._heads = getattr(self._model.generation_config, "alignment_heads", None) or []
        if not self._heads:
            raise CheckpointError(f"the aligner {model} names no alignment_heads in its generation_config.json")
        self._worker = ThreadPoolExecutor(1, "aligner")

    async def align(self, samples: Samples, rate: int, words: Sequence[str], language: str) -> list[Interval]:
        return await asyncio.wrap_future(self._worker.submit(self.spans, Clip(samples, rate), words, language))

    def spans(self, clip: Clip, words: Sequence[str], language: str) -> list[Interval]:
        """Each word's start and end in seconds. A word carries the space before it, if it has one."""
        samples = resample(clip, RATE)
        frames = np.pad(samples, (0, -len(samples) % FRAME)).reshape(-1, FRAME)
        if not len(frames) or not words:
            return [(0, 0)] * len(words)
        tokens = [self._spell(word) for word in words]
        edges = [0]  # the start of each word that is done, and the end of the last
        while len(edges) <= len(words):
            start = min(edges.pop(), len(frames) - 1)
            edges += [start + edge for edge in self._next_edges(frames[start:], tokens[len(edges) :], language)]
        loudness = frames.std(axis=1)
        sounding = loudness > QUIET * loudness.max()
        spans = _without_pauses(edges, sounding)
        duration = len(clip.samples) / clip.rate
        return [(min(start * FRAME / RATE, duration), min(end * FRAME / RATE, duration)) for start, end in spans]

    def _spell(self, word: str) -> list[int]:
        """Letter by letter, which halves the error that Whisper's usual pieces of words give."""
        letters = list(_UNSPOKEN.sub("", word) or " ")
        spelt = self._processor.tokenizer(letters, add_special_tokens=False).input_ids
        return [token for letter in spelt for token in letter][:MOST_TOKENS]

    def _next_edges(self, frames: Samples, words: list[list[int]], language: str) -> list[int]:
        counts = list(accumulate(map(len, words)))
        if len(frames) <= MOST_FRAMES and counts[-1] <= MOST_TOKENS:
            return self._edges(frames, words, language)
        frames_per_token = len(frames) / counts[-1]
        taken = max(1, sum(count <= min(MOST_TOKENS, PART_FRAMES / frames_per_token) for count in counts))
        heard = min(MOST_FRAMES, 1 + int(counts[taken - 1] * frames_per_token * PART_MARGIN))
        return self._edges(frames[:heard], words[:taken], language)[: 1 + max(1, int(taken * PART_KEPT))]

    def _edges(self, frames: Samples, words: list[list[int]], language: str) -> list[int]:
        attention = self._attention(frames, [token for word in words for token in word], language)
        starts = best_path(attention)
        return [starts[row] for row in accumulate(map(len, words), initial=1)]

    @torch.inference_mode()
    def _attention(self, frames: Samples, tokens: list[int], language: str) -> np.ndarray:
        """A row for what precedes the text, one for each token, and one for its end; a column for each frame."""
        model, config = self._model.model, self._model.generation_config
        task = []
        if config.is_multilingual:
            task = [f"<|{language}|>" if f"<|{language}|>" in config.lang_to_id else "<|en|>", "<|transcribe|>"]
        prefix = self._processor.tokenizer.convert_tokens_to_ids(["<|startoftranscript|>", *task, "<|notimestamps|>"])
        ids = torch.tensor([prefix + tokens], device=model.device)
        read = model.decoder(ids, encoder_hidden_states=self._listen(frames), output_attentions=True, use_cache=False)
        weights = torch.stack([read.cross_attentions[layer][0, head] for layer, head in self._heads])[
            ..., : len(frames)
        ]
        weights = (weights / weights.sum(-1, keepdim=True).clamp_min(1e-9)).mean(0)
        weights = weights / weights.norm(dim=0).clamp_min(1e-9)
        return weights[len(prefix) - 2 :].double().cpu().numpy()  # a position attends to the token that it predicts

    def _listen(self, frames: Samples) -> torch.Tensor:
        """Whisper's encoder, whose own `forward` would pad a short segment to 30 s and take that much longer."""
        encoder, length = (
            self._model.model.encoder,
            int(np.clip(len(frames) + PADDING_FRAMES, LEAST_FRAMES, MOST_FRAMES)),
        )
        mel = self._processor.feature_extractor(
            frames.reshape(-1), sampling_rate=RATE, max_length=length * FRAME, return_tensors="pt"
        ).input_features.to(self._model.device)
        gelu = torch.nn.functional.gelu
        states = gelu(encoder.conv2(gelu(encoder.conv1(mel)))).mT + encoder.embed_positions.weight[:length]
        for layer in encoder.layers:
            states = layer(states, None)
        return encoder.layer_norm(states)


def best_path(scores: np.ndarray) -> list[int]:
    """The column at which each row begins, on the path of the highest sum that goes only right and down."""
    totals, entries = np.zeros(scores.shape[1]), []
    for index, row in enumerate(scores):
        through = row.cumsum()
        on_entry = totals - (through - row) if index else totals
        entries.append(on_entry)
        totals = np.maximum.accumulate(on_entry) + through
    starts = [scores.shape[1] - 1]
    for on_entry in reversed(entries):
        starts.append(int(on_entry[: starts[-1] + 1].argmax()))
    return starts[:0:-1]


def _without_pauses(edges: list[int], sounding: np.ndarray) -> list[tuple[int, int]]:
    """Attention gives a pause to a word beside it. Each word keeps its longest run of sound."""
    spans = []
    for start, end in zip(edges, edges[1:], strict=False):
        heard = start + np.flatnonzero(sounding[start:end])
        run = max(np.split(heard, np.flatnonzero(np.diff(heard) > PAUSE_FRAMES) + 1), key=len)
        spans.append((int(run[0]), int(run[-1]) + 1) if len(run) else (start, end))
    return spans


def load_aligner(wanted: bool, model: str | None) -> WhisperAligner | None:
    return WhisperAligner(model or DEFAULT_ALIGNER) if wanted or model else None
