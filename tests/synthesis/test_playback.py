import asyncio

import pytest

from tests.server import stand_in
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.synthesis.playback import Playback


def test_speech_follows_the_speed_and_a_pause_does_not():
    playback = Playback(speed=2)
    assert playback.add(0, 8, now=100) == 100
    playback.correct(8, 10)
    assert playback.add(3, 4, now=101) == 105
    assert playback.add(0, 4, now=101) == 110
    assert playback.add(0, 4, now=200) == 200  # it has run dry


def needed_in(text, *, stream):
    synthesizer, prompts = stand_in.synthesizer(), []
    run = synthesizer.engine.run
    synthesizer.engine.run = lambda prompt: prompts.append(prompt) or run(prompt)

    async def speak():
        speech = await synthesizer.speak(text, synthesizer.model.voices.find(None), Options(), stream=stream)
        async for _ in speech.chunks:
            pass

    asyncio.run(speak())
    return [prompt.for_engine()["additional_information"].get("needed_in") for prompt in prompts]


def test_the_engine_is_told_when_a_stream_needs_each_later_segment():
    text = "The first part takes a while to say aloud. [pause 30s] The second. [pause 1s] The third."
    first, second, third = needed_in(text, stream=True)
    assert first is None
    assert 0 < second <= 2.1
    assert third == pytest.approx(second + 30.5, abs=1.5)
    assert needed_in(text, stream=False) == [None] * 3
