import base64
import io
import re

import numpy as np
import pytest

from tests.api.local import stand_in_engine
from tests.server.stand_in import Engine
from tests.support import RATE, strongest_hertz, synthetic_clip, tone
from vllm_omni_chatterbox import Audio, Chatterbox, InvalidRequest, SynthesisError
from vllm_omni_chatterbox.audio.decode import decode

TONE = Audio(tone(1), RATE)


class Picky(Engine):
    async def run(self, prompt):
        if prompt.seed == 13:
            raise SynthesisError("it broke")
        async for chunk in super().run(prompt):
            yield chunk


@pytest.fixture
def tts(monkeypatch, tmp_path):
    engines = stand_in_engine(monkeypatch, Picky)
    with Chatterbox("demo", voices_dir=tmp_path / "voices") as tts:
        tts.prompts = engines[0].prompts
        yield tts


def test_audio_is_an_array_a_file_and_a_player():
    assert np.asarray(TONE) is TONE.samples
    assert np.array(TONE, np.float64).dtype == np.float64
    (data,) = re.fullmatch(r'<audio controls src="data:audio/flac;base64,(.*)"></audio>', TONE._repr_html_()).groups()
    for file in bytes(TONE), base64.b64decode(data):
        np.testing.assert_allclose(decode(file, RATE), TONE.samples, atol=1e-4)


def test_audio_saves_to_an_open_file_and_at_another_rate(tmp_path):
    TONE.save(buffer := io.BytesIO(), format="pcm", sample_rate=8000)
    assert len(buffer.getvalue()) == 2 * 8000
    with (tmp_path / "a.flac").open("wb") as file:
        TONE.save(file)
    assert (tmp_path / "a.flac").read_bytes()[:4] == b"fLaC"
    TONE.save(tmp_path / "a.wav", sample_rate=44100)
    assert int.from_bytes((data := (tmp_path / "a.wav").read_bytes())[24:28], "little") == 44100
    assert strongest_hertz(decode(data, RATE)) == 220
    for keywords, cause in (
        ({"sample_rate": 5}, "8000"),
        ({"format": "xyz"}, "mp3"),
        ({"format": "opus", "sample_rate": 44100}, "opus"),
    ):
        with pytest.raises(InvalidRequest, match=cause):
            TONE.save(tmp_path / "b.wav", **keywords)
    assert not (tmp_path / "b.wav").exists()


def test_joined_audio_keeps_its_segments_and_words_in_their_places(tts):
    first, second = tts.generate(["Good day.", "Bye."], word_timestamps=True)
    joined = Audio.join([first, second], pause=0.5)
    assert joined.duration == first.duration + 0.5 + second.duration == (first + second).duration + 0.5
    assert [(cue.text, cue.start) for cue in joined.segments] == [("Good day.", 0), ("Bye.", first.duration + 0.5)]
    assert [word.start for word in joined.words] == [0, 0.5, first.duration + 0.5]
    assert second.segments[0].start == 0
    with pytest.raises(InvalidRequest, match="one sample rate"):
        TONE + Audio(TONE.samples, 8000)


def test_a_streams_chunks_add_up_to_the_whole(tts):
    text, options = "Good day. [pause:1] Bye.", {"word_timestamps": True, "seed": 0}
    whole, added = tts.generate(text, **options), sum(tts.stream(text, **options))
    assert len(whole.segments) == 2
    assert (added.duration, added.segments, added.words) == (whole.duration, whole.segments, whole.words)


def test_audio_is_a_voice_and_a_source(tts, tmp_path):
    hum = Audio(decode(synthetic_clip(3), RATE), RATE)
    tts.voices.add("hum", hum)
    for voice in hum, "hum", bytes(hum):
        tts.generate("Hi.", voice)
    tts.make_book(io.StringIO("Hi."), tmp_path / "a.wav", hum)
    tts.generate("Hi.")
    assert len({prompt.voice.talker_digest for prompt in tts.prompts[:-1]}) == 1
    assert tts.prompts[0].voice is not tts.prompts[-1].voice
    assert tts.convert(TONE, hum).duration == 1


def test_a_batchs_items_have_their_own_voices_and_options_and_report_progress(tts, clips):
    items, reports = ["One.", {"text": "Two.", "voice": None, "seed": 2}, {"text": "Three.", "speed": 2}], []
    takes = tts.generate(items, clips[0], seed=1, progress=reports.append)
    assert [(take.seed, round(take.duration, 1)) for take in takes] == [(1, 1), (2, 1), (1, 0.5)]
    assert sorted(
        (prompt.seed, prompt.voice is tts._backend.runtime.model.voices._built_in) for prompt in tts.prompts
    ) == [(1, False), (1, False), (2, True)]
    assert [(report.done, report.total) for report in reports] == [(1, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("bad", "kind", "cause"),
    [
        ({"text": "Two.", "speed": 99}, InvalidRequest, "speed: .*item 1, 'Two.'"),
        ({"text": "Two.", "voice": "nobody"}, InvalidRequest, "nobody.*item 1, 'Two.'"),
        ({"input": "Two."}, InvalidRequest, "a dict without one .item 1"),
        (" ", InvalidRequest, "no text.*item 1"),
        ({"text": "Two.", "seed": 13}, SynthesisError, "it broke .item 1, 'Two.'"),
    ],
)
def test_an_error_names_the_item(tts, bad, kind, cause):
    with pytest.raises(kind, match=cause) as caught:
        tts.generate(["One.", bad, "Three."])
    assert caught.value.item == 1
    assert kind is SynthesisError or not tts.prompts
