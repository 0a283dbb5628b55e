import asyncio

import pytest

from tests.server import stand_in
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.synthesis.playback import Playback, Programme


def test_a_listener_has_a_deadline_from_its_first_audio_until_it_is_beyond_help():
    playback = Playback()
    assert playback.deadline(100) is None
    playback.receive(2, now=100)
    playback.receive(3, now=102.5)
    assert (playback.stalled, playback.deadline(103), playback.deadline(106)) == (0.5, 105.5, 105.5)
    assert playback.deadline(107) is None


def test_a_segment_is_needed_after_the_audio_in_hand_and_the_guesses_before_it():
    programme = Programme()
    assert [programme.begin(seconds, now=100) for seconds in (8, 4, 4)] == [None, 8, 12]
    assert programme.needed_in(12, now=100) == 12
    programme.playback.receive(10, now=101)
    programme.end(guessed=8, seconds=10)
    assert [programme.needed_in(place, now=103) for place in (8, 12)] == [8, 12]
    assert programme.needed_in(8, now=200) is None


def test_a_listener_who_waited_for_the_text_starts_afresh():
    programme = Programme()
    programme.begin(2, now=0)
    programme.playback.receive(2, now=1)
    programme.end(2, 2)
    assert [programme.begin(2, now=60), programme.begin(2, now=60)] == [None, 4]
    assert programme.needed_in(4, now=60) == 2


def told(text, *, stream, **options):
    synthesizer, prompts = stand_in.synthesizer(), []
    run = synthesizer.engine.run
    synthesizer.engine.run = lambda prompt: prompts.append(prompt) or run(prompt)

    async def speak():
        speech = await synthesizer.speak(text, synthesizer.model.voices.find(None), Options(**options), stream=stream)
        async for _ in speech.chunks:
            pass

    asyncio.run(speak())
    return [prompt.for_engine()["additional_information"] for prompt in prompts]


def test_the_engine_is_told_how_long_a_text_is_and_when_a_stream_needs_each_later_segment():
    text = "The first part takes a while to say aloud. [pause 30s] The second. [pause 1s] The third."
    first, second, third = told(text, stream=True)
    assert "needed_in" not in first
    assert 0 < second["needed_in"] <= 2.2
    assert third["needed_in"] == pytest.approx(second["needed_in"] + 30.5, abs=1.5)
    assert [each["expected_tokens"] for each in (first, second, third)] == [53 + 14 + 13, 14, 13]
    assert first["text_began"] == third["text_began"]
    assert [(each.get("needed_in"), each["speed"]) for each in told(text, stream=False, speed=2)] == [(None, 2)] * 3
