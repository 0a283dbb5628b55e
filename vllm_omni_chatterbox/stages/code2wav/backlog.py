"""The requests that code2wav has, with their tokens so far. Its order says whose turn is next."""

import time
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from vllm_omni_chatterbox.request.prompt import Information
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.job import Job
from vllm_omni_chatterbox.stages.code2wav.order import Order
from vllm_omni_chatterbox.stages.code2wav.turns import Turn
from vllm_omni_chatterbox.stages.pieces import Piece, joins_pieces
from vllm_omni_chatterbox.synthesis.playback import Playback

CACHED_VOICE_TOKENS = 25  # reading a voice's cached keys costs about as much as going over so many tokens


@dataclass
class _Received:
    information: Information
    tokens: list[int] = field(default_factory=list)
    seed: int = 0
    fault: str = ""


class Backlog:
    def __init__(self, settings: Settings, device: str, *, shares_processor: bool) -> None:
        is_cached = settings.cached_prompt and device == "cpu"
        self._voice_tokens = CACHED_VOICE_TOKENS if is_cached else settings.flow_prompt_tokens_on(device)
        self._settings, self._received = settings, dict[str, _Received]()
        self.order = Order(settings, self._voice_tokens, shares_processor=shares_processor)

    def add(self, name: str, information: Information, since: float) -> None:
        needed_in = information.get("needed_in")
        self.order.jobs[name] = Job(
            name,
            self._settings,
            since=since,
            voice_tokens=min(information["flow_tokens"], self._voice_tokens),
            expected_tokens=information["expected_tokens"],
            text_began=information["text_began"],
            is_later=information["is_later"],
            is_stream=information["chunked"] and self._settings.chunking,
            joins_pieces=joins_pieces(information, self._settings),
            speed=information["speed"],
            playback=Playback(None if needed_in is None else since + needed_in),
        )
        self._received[name] = _Received(information)

    def remove(self, name: str) -> None:
        self._received.pop(name, None)
        self.order.remove(name)

    def take(self, name: str, piece: Piece) -> None:
        received = self._received[name]
        tokens = received.information.get("supplied_tokens", piece["tokens"])
        received.tokens += tokens
        received.seed, received.fault = piece["seed"], piece["fault"]
        job = self.order.jobs[name]
        job.arrive(len(tokens), last=piece["last"], now=time.monotonic(), token_seconds=piece["token_seconds"])

    def turn(self, job: Job) -> Turn:
        received = self._received[job.name]
        chunks = [received.tokens[start:end] for start, end in pairwise(accumulate(job.chunks, initial=job.rendered))]
        return Turn(received.information, received.seed, chunks, job.ends_with_its_turn, received.fault)
