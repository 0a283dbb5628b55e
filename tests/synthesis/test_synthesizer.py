import asyncio
import time

import numpy as np

from tests.server.stand_in import synthesizer
from tests.support import RATE
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.synthesis.synthesizer import FASTEST_SILENCE, LONGEST_TURN


async def speak(own, text):
    return (await own.speak(text, own.model.voices.find(None), Options(), stream=True)).chunks


def test_a_backlog_of_audio_leaves_others_their_turns_on_the_event_loop():
    async def minute_at_once(prompt):
        for _ in range(60):
            yield np.ones(RATE, np.float32)

    async def seconds_at_each_turn():
        loop, seconds, turns = asyncio.get_running_loop(), 0, set()
        async for _ in await speak(own, "Hello."):
            seconds += 1
            loop.call_soon(lambda: turns.add(seconds))  # noqa: B023
        return sorted(turns)

    own = synthesizer()
    own.engine.run = minute_at_once
    assert asyncio.run(seconds_at_each_turn())[:7] == list(range(LONGEST_TURN, 60, LONGEST_TURN))


def test_a_pause_is_held_back_while_the_engine_has_work():
    async def listen():
        chunks, began = await speak(own, "[pause 30s]"), time.monotonic()
        assert sum([len(chunk) async for chunk in chunks]) == 30 * RATE
        return time.monotonic() - began

    own = synthesizer()
    own.engine.running = 1
    assert asyncio.run(listen()) > 29 / FASTEST_SILENCE
