"""One pass of the engine. A prompt carries all that both stages need, so any replica can serve it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import torch

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import FRAMES_PER_TOKEN, MEL_BANDS, SPEAKER_SIZE, START_OF_SPEECH
from vllm_omni_chatterbox.model.s3gen.utterance import FlowPrompt
from vllm_omni_chatterbox.voices.voice import EncodedVoice

SHORT_TOKENS = 250  # a request of up to 10 s goes before longer ones
SLOTS_FOR_EACH_LENT = 8  # of the talker's slots, one in so many may be lent to a short request


class Information(TypedDict):
    """A prompt as the stages get it, in vLLM-Omni's `additional_information`."""

    temperature: float
    top_p: float
    top_k: int
    min_p: float
    repetition_penalty: float
    cfg_weight: float
    exaggeration: float
    seed: int
    token_limit: int
    chunked: bool
    any_chunking: bool
    is_later: bool
    expected_tokens: int
    text_began: float
    speed: float
    needed_in: NotRequired[float]
    # The voice, as bytes: vLLM-Omni copies a tensor many times over.
    talker_prompt: bytes
    flow_prompt: bytes
    flow_tokens: int
    supplied_tokens: NotRequired[list[int]]
    caller_warns: NotRequired[bool]
    chosen: NotRequired[list[str]]


@dataclass(frozen=True)
class Prompt:
    text_ids: list[int]
    voice: EncodedVoice
    voice_rows: int  # placeholders before the text
    start_rows: int  # start-of-speech tokens after it
    controls: Mapping[str, float]  # all of them, with the model's defaults
    chosen: frozenset[str]  # the controls that the request itself set
    seed: int | None
    token_limit: int
    chunked: bool = False
    any_chunking: bool = False  # its caller gave no seed, so its chunks may follow the load
    is_later: bool = False  # not its request's first segment, so it gives way to those that are
    needed_in: float | None = None  # seconds until a listener reaches it; no time of day, as clocks differ
    expected_tokens: int | None = None  # a guess; for a first segment, of its whole text
    text_began: float = 0  # the same for all segments of a text, and less for an older text
    speed: float = 1  # at which its audio will be played
    supplied_tokens: tuple[int, ...] | None = None  # code2wav says these in place of the talker's

    @property
    def length(self) -> int:
        return self.voice_rows + len(self.text_ids) + self.start_rows

    @property
    def token_ids(self) -> list[int]:
        return [START_OF_SPEECH] * self.voice_rows + self.text_ids + [START_OF_SPEECH] * self.start_rows

    @property
    def voice_rows_key(self) -> str:
        """What the placeholders stand for and no more, so that texts share their voice's cached rows."""
        return f"{self.voice.talker_digest}-{self.controls['exaggeration']}"

    def token_limit_within(self, longest: int) -> int:
        """For an engine that holds `longest` tokens of a prompt and its speech together."""
        if longest <= self.length:
            raise InvalidRequest("input", "the text is too long for one pass; split it")
        return min(longest - self.length, self.token_limit)

    def for_engine(self, *, caller_warns: bool = False) -> dict[str, Any]:
        """`caller_warns` keeps the engine from logging that the token limit was reached."""
        information = cast(Information, {**self.controls, "seed": self.seed})
        information["token_limit"], information["chunked"] = self.token_limit, self.chunked
        information["chosen"] = [*self.chosen, *(["seed"] if self.seed is not None else [])]
        information["talker_prompt"] = self.voice.packed_for_talker
        information["flow_prompt"] = self.voice.packed_for_flow
        information["flow_tokens"] = len(self.voice.flow.tokens)
        if self.supplied_tokens is not None:
            information["supplied_tokens"] = list(self.supplied_tokens)
        information["expected_tokens"] = (
            self.expected_tokens or len(self.supplied_tokens or ()) or self.token_limit // 2
        )
        information["text_began"], information["speed"] = self.text_began, self.speed
        information["any_chunking"], information["is_later"] = self.any_chunking, self.is_later
        if self.needed_in is not None:
            information["needed_in"] = self.needed_in
        if caller_warns:
            information["caller_warns"] = True
        return {
            "prompt_token_ids": self.token_ids,
            "cache_salt": self.voice_rows_key,  # the prefix cache hashes it with the ids
            "additional_information": information,
        }


def is_short(information: Information) -> bool:
    return not information["is_later"] and information["expected_tokens"] <= SHORT_TOKENS


def unpack_talker_prompt(information: Information) -> dict[str, torch.Tensor]:
    """The voice as the talker's model reads it."""
    speaker, tokens = _unpacked(information["talker_prompt"], SPEAKER_SIZE)
    return {"speaker_vector": speaker, "talker_tokens": tokens.long()}


def unpack_flow_prompt(information: Information, most_tokens: int) -> FlowPrompt:
    """The voice as the flow knows it, cut to its first `most_tokens`."""
    count = information["flow_tokens"]
    tokens, mel, xvector = _unpacked(information["flow_prompt"], count, count * (1 + FRAMES_PER_TOKEN * MEL_BANDS))
    return FlowPrompt(tokens[:most_tokens].long(), mel.view(-1, MEL_BANDS)[: FRAMES_PER_TOKEN * most_tokens], xvector)


def _unpacked(packed: bytes, *cuts: int) -> tuple[torch.Tensor, ...]:
    return torch.from_numpy(np.frombuffer(packed, "<f4").copy()).tensor_split(cuts)
