import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import RATE, SPEECH, assert_same_audio, events, speak
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.server.routes.elevenlabs.characters import CharacterTimer
from vllm_omni_chatterbox.synthesis.words import Word

TEXT = 'Pay **$5**, "Ada". [pause:3s] Thanks!'
WORDS = [("Pay", 0, 1 / 6), ("$5,", 1 / 6, 2 / 6), ('"Ada".', 2 / 6, 0.5), ("Thanks!", 3.5, 4)]


def expected(words):
    return [{"word": word, "start": round(start, 3), "end": round(end, 3)} for word, start, end in words]


def test_words_are_the_users_own_and_hold_under_speed_and_pauses(stand_in):
    seen = events(stand_in.http, TEXT, word_timestamps=True, speed=2)
    by_segment = [event["words"] for event in seen if event["type"] == "speech.audio.words"]
    assert by_segment == [expected(WORDS[:3]), expected(WORDS[3:])]
    assert seen[-1]["words"] == expected(WORDS)
    assert stand_in.aligner.heard[1] == " five dollars,"


def test_nothing_changes_unless_words_are_asked_for(stand_in):
    *deltas, done = events(stand_in.http, TEXT)
    assert {delta["type"] for delta in deltas} == {"speech.audio.delta"}
    assert "words" not in done
    assert done["segments"][0].keys() == {"text", "start", "end", "verified"}


def test_all_of_the_audio_leaves_while_the_aligner_is_held_up(stand_in):
    fields = {"input": TEXT, "speed": 2, "response_format": "mp3", "sample_rate": 16000}
    whole = stand_in.http.post(SPEECH, json=fields).content
    stand_in.aligner.may_answer.clear()
    with stand_in.http.stream(
        "POST", SPEECH, json=fields | {"stream_format": "sse", "word_timestamps": True}, timeout=20
    ) as reply:
        lines, audio = filter(None, reply.iter_lines()), b""
        while len(audio) < len(whole):
            audio += base64.b64decode(json.loads(next(lines).removeprefix("data: "))["audio"])
        assert json.loads(next(lines).removeprefix("data: ")) == {"type": "speech.audio.ended", "warnings": []}
        stand_in.aligner.may_answer.set()
        rest = [json.loads(line.removeprefix("data: "))["type"].rpartition(".")[2] for line in lines]
        assert rest == ["words", "words", "done"]
    assert audio == whole


def test_without_events_the_reply_is_one_object(stand_in):
    reply = stand_in.http.post(
        SPEECH, json={"input": TEXT, "speed": 2, "word_timestamps": True, "response_format": "pcm"}
    )
    assert reply.json()["words"] == expected(WORDS)
    assert len(base64.b64decode(reply.json()["audio"])) == 2 * 4 * RATE
    refused = stand_in.http.post(SPEECH, json={"input": TEXT, "word_timestamps": True, "stream": True})
    assert (refused.status_code, "sse" in refused.text) == (400, True)


@pytest.mark.parametrize("path", [SPEECH, "/v1/text-to-speech/default/with-timestamps"])
def test_a_server_without_the_flag_names_it(stand_in, path):
    stand_in.service.synthesizer.aligner = None
    refused = stand_in.http.post(path, json={"text": "Hi.", "word_timestamps": True})
    assert (refused.status_code, "--word-timestamps" in refused.text) == (400, True)
    assert stand_in.http.get("/v1/audio/models").json()["models"][0]["word_timestamps"] is False


def test_a_failed_aligner_costs_only_the_words(stand_in):
    stand_in.aligner.fails = True
    done = events(stand_in.http, TEXT, word_timestamps=True)[-1]
    assert (done["words"], len(done["segments"])) == ([], 2)
    assert "no word timings" in done["warnings"][0]


def test_the_real_aligner_finds_words_where_there_is_sound_and_leaves_the_audio_alone(http):
    text = "The ferry costs $5 today. [pause:1s] Please pay at the door."
    *rest, done = events(http, text, word_timestamps=True)
    samples = from_pcm(b"".join(base64.b64decode(event.get("audio", "")) for event in rest))
    assert_same_audio(samples, speak(http, text))
    words = done["words"]
    assert [word["word"] for word in words] == text.replace("[pause:1s]", "").split()
    assert words[5]["start"] - words[4]["end"] > 1
    lengths = {word["word"]: word["end"] - word["start"] for word in words}
    assert lengths["$5"] > 2 * max(lengths["the"], lengths["at"]) > 0
    assert all(np.abs(samples[int(w["start"] * RATE) : int(w["end"] * RATE)]).max() > 0.02 for w in words)


@given(st.text("ab *\n", max_size=30), st.integers(0, 9))
def test_every_character_gets_a_time_in_order_however_the_words_arrive(text, cut):
    words = [Word(word, index, index + 0.5) for index, word in enumerate(text.replace("*", "").split())]
    timer = CharacterTimer(text)
    parts = [timer.take(words[:cut]), timer.take(words[cut:], to_the_end=True)]
    characters, starts, ends = ([item for part in parts for item in part[key]] for key in parts[0])
    assert "".join(characters) == text
    assert (np.diff(np.column_stack([starts, ends]).ravel()) >= 0).all()
    if "*" not in text and words:
        assert (starts[text.rindex(words[-1].word)], ends[-1]) == (words[-1].start, words[-1].end)
