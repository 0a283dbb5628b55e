"""Streams against a modelled card, on a clock of their own."""

import random
from dataclasses import dataclass, field

from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.deadlines import Chunk
from vllm_omni_chatterbox.stages.talker.chunk_sizes import ChunkSizes

TOKENS_PER_SECOND = 400  # the talker's, for each stream
FETCH_SECONDS = 0.007


@dataclass
class Outcome:
    gaps: list = field(default_factory=list)  # how long each stream's player stood still
    audio: float = 0
    wall: float = 0
    busy: float = 0


def talk(tokens, began, adaptive):
    """Each chunk, and when it leaves the talker."""
    sizes, sent = ChunkSizes(Settings(), adaptive), 0
    for count in range(1, tokens + 1):
        now = began + count / TOKENS_PER_SECOND
        if count == tokens or sizes.is_due(count, now, load=0.5):
            sizes.cut(count, now)
            new, held = count - sent, 7 * (sent == 0) - 7 * (count == tokens)
            yield now, Chunk(new, count == tokens, 2 * (250 + min(sent, 25) + new), (new - held) / 25)
            sent = count


def simulate(deadlines, card, *, clients, lengths, adaptive, seed=0, requests=3):
    """Each client asks again when its stream has all arrived. One request has come before, as at a server's start."""
    chance, outcome, streams, plays_until, gaps, now = random.Random(seed), Outcome(), {}, {}, {}, 0.0
    to_come = list(range(1 + clients * requests))

    def begin(count):
        for _ in range(min(count, len(to_come))):
            streams[to_come.pop(0)] = list(talk(chance.randint(*lengths), now + chance.uniform(0, 0.05), adaptive))

    begin(1)
    while streams:
        batch = deadlines.choose(
            {n: left[0][1] for n, left in streams.items() if left[0][0] <= now}, card.max_frames, now
        )
        sizes = [each.frames for each in batch.chunks.values()], [each.tokens for each in batch.chunks.values()]
        started, now = now, now + 0.002 + card.batch_seconds(*sizes) * chance.uniform(0.9, 1.2)
        if batch.chunks:
            deadlines.ran(batch, started, now, paused=False)
            outcome.busy += now - started
        for number, chunk in batch.chunks.items():
            gaps[number] = gaps.get(number, 0) + max(0, now - plays_until.get(number, now))
            plays_until[number] = max(plays_until.get(number, now), now) + chunk.seconds
            outcome.audio += chunk.seconds
            if left := streams[number][1:]:
                streams[number] = [(max(left[0][0], now + chance.uniform(0, FETCH_SECONDS)), left[0][1]), *left[1:]]
            else:
                del streams[number]
                deadlines.forget(number)
                begin(1 if number else clients)
    outcome.gaps, outcome.wall = list(gaps.values()), now
    return outcome
