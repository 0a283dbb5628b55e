"""One pass of the engine. A prompt carries all that both stages need, so any replica can serve it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NotRequired, TypedDict, cast

import torch

from vllm_omni_chatterbox.model.constants import START_OF_SPEECH
from vllm_omni_chatterbox.voices.voice import Voice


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
    any_chunking: NotRequired[bool]
    is_later: NotRequired[bool]
    needed_in: NotRequired[float]
    speaker_vector: torch.Tensor
    talker_tokens: torch.Tensor
    flow_tokens: torch.Tensor
    flow_mel: torch.Tensor
    xvector: torch.Tensor
    supplied_tokens: NotRequired[torch.Tensor]
    caller_warns: NotRequired[bool]
    chosen: NotRequired[list[str]]


@dataclass(frozen=True)
class Prompt:
    text_ids: list[int]
    voice: Voice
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
    supplied_tokens: tuple[int, ...] | None = None  # code2wav says these in place of the talker's

    @property
    def token_ids(self) -> list[int]:
        return [START_OF_SPEECH] * self.voice_rows + self.text_ids + [START_OF_SPEECH] * self.start_rows

    def for_engine(self, *, caller_warns: bool = False) -> dict[str, Any]:
        """`caller_warns` keeps the engine from logging that the token limit was reached."""
        information = cast(Information, {**self.controls, "seed": self.seed})
        information["token_limit"], information["chunked"] = self.token_limit, self.chunked
        information["chosen"] = [*self.chosen, *(["seed"] if self.seed is not None else [])]
        information["speaker_vector"], information["talker_tokens"] = self.voice.speaker, self.voice.talker_tokens
        flow = self.voice.flow
        information["flow_tokens"], information["flow_mel"], information["xvector"] = (
            flow.tokens,
            flow.mel,
            flow.xvector,
        )
        if self.supplied_tokens is not None:
            information["supplied_tokens"] = torch.tensor(self.supplied_tokens, dtype=torch.long)
        information["any_chunking"], information["is_later"] = self.any_chunking, self.is_later
        if self.needed_in is not None:
            information["needed_in"] = self.needed_in
        if caller_warns:
            information["caller_warns"] = True
        return {
            # The prefix cache hashes these ids and the salt. The salt covers what the placeholders
            # stand for and no more, so that texts share their voice's rows.
            "prompt_token_ids": self.token_ids,
            "cache_salt": f"{self.voice.talker_digest}-{self.controls['exaggeration']}",
            "additional_information": information,
        }
