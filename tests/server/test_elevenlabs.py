"""With ElevenLabs' own SDK, unchanged."""

import base64
import io
import json
from functools import partial

import av
import pytest
from elevenlabs import VoiceSettings
from elevenlabs.client import ElevenLabs
from elevenlabs.core.api_error import ApiError

from tests.support import KEY, RATE, assert_same_audio, speak, synthetic_clip, tone
from vllm_omni_chatterbox.audio.encode import from_pcm, to_pcm
from vllm_omni_chatterbox.voices.store import VoiceStore

TEXT = 'Pay $5. <break time="1s" />\nThanks!'
RACHEL = "21m00Tcm4TlvDq8ikWAM"


@pytest.fixture
def sdk(stand_in, tmp_path, monkeypatch):
    monkeypatch.setattr(stand_in.synthesizer.model.voices, "store", VoiceStore(tmp_path))
    return ElevenLabs(base_url=stand_in.url, api_key="any")


@pytest.fixture
def speech(sdk):
    return sdk.text_to_speech


def refusal(call):
    with pytest.raises(ApiError) as raised:
        list(call())
    return raised.value.status_code, raised.value.body["detail"]["status"]


def seconds(sdk, voice, **options):
    return len(b"".join(sdk.text_to_speech.convert(voice, text="Hi.", output_format="ulaw_8000", **options))) / 8000


def test_the_real_server_takes_their_key_lists_and_speaks(demo_server, http):
    sdk = ElevenLabs(base_url=demo_server.url, api_key=KEY)
    assert sdk.voices.get_all().voices[0].voice_id == sdk.voices.get("default").name == "default"
    assert [voice.name for voice in sdk.voices.search(search="DEFAU").voices] == ["default"]
    assert [(model.model_id, model.can_do_text_to_speech) for model in sdk.models.list()] == [("demo", True)]
    parts = sdk.text_to_speech.stream(
        "default", text="Hello.", model_id="eleven_flash_v2_5", seed=0, output_format="pcm_24000"
    )
    assert_same_audio(from_pcm(b"".join(parts)), speak(http, "Hello."))
    assert refusal(sdk.user.get) == (404, "not_served")
    with pytest.raises(ApiError) as raised:
        ElevenLabs(base_url=demo_server.url, api_key="wrong").voices.get_all()
    assert (raised.value.status_code, raised.value.body["detail"]["status"]) == (401, "invalid_api_key")


def test_raw_formats_have_their_rate(speech):
    sizes = {"ulaw_8000": 8000, "alaw_8000": 8000, "pcm_16000": 32000, "pcm_32000": 64000}
    for call in (speech.convert, speech.stream):
        assert {name: len(b"".join(call("default", text="Hi.", output_format=name))) for name in sizes} == sizes


def test_files_have_their_rate_and_bit_rate(speech):
    kinds = {
        None: (44100, 128_000),
        "mp3_22050_32": (22050, 32_000),
        "wav_8000": (8000, 128_000),
        "opus_48000_64": (48000, 0),
    }
    for name, expected in kinds.items():
        with av.open(io.BytesIO(b"".join(speech.convert("default", text="Hi.", output_format=name)))) as file:
            assert (file.streams.audio[0].rate, file.streams.audio[0].bit_rate or 0) == expected


def test_timestamps_cover_the_text_as_it_was_sent(speech):
    options = {"text": TEXT, "output_format": "pcm_24000", "voice_settings": VoiceSettings(speed=0.5, stability=0.3)}
    whole = speech.convert_with_timestamps("default", **options)
    assert len(base64.b64decode(whole.audio_base_64)) == 2 * 5 * RATE
    assert "".join(whole.alignment.characters) == TEXT
    starts = whole.alignment.character_start_times_seconds
    assert [starts[TEXT.index(letter)] for letter in "P$T"] == [0, 1, 3]
    chunks = list(speech.stream_with_timestamps("default", **options))
    assert sum(len(base64.b64decode(chunk.audio_base_64)) for chunk in chunks) == 2 * 5 * RATE
    assert [at for chunk in chunks if chunk.alignment for at in chunk.alignment.character_start_times_seconds] == starts


def test_a_mistake_is_named_in_their_form(speech):
    for voice, format, named in [
        ("nobody", None, "voice"),
        ("default", "pcm_1234", "output_format"),
        ("default", "opus_44100_64", "opus"),
    ]:
        with pytest.raises(ApiError) as raised:
            b"".join(speech.convert(voice, text="Hi.", output_format=format))
        assert (raised.value.status_code, named in raised.value.body["detail"]["message"]) == (400, True)


@pytest.mark.parametrize("text", ["One two. [pause:1s] Three", "One two. [pause:1s]", "One two"])
def test_without_an_aligner_times_are_estimated_and_the_last_is_the_audios_end(stand_in, speech, text):
    stand_in.synthesizer.aligner = None
    chunks = list(speech.stream_with_timestamps("default", text=text, output_format="pcm_24000"))
    alignments = [chunk.alignment for chunk in chunks if chunk.alignment]
    assert "".join(letter for each in alignments for letter in each.characters) == text
    audio = b"".join(base64.b64decode(chunk.audio_base_64) for chunk in chunks)
    assert alignments[-1].character_end_times_seconds[-1] == len(audio) / 2 / RATE
    assert 0.1 < alignments[0].character_start_times_seconds[4] < 0.6


def test_a_stock_id_is_the_default_voice_and_a_mistyped_name_is_not(sdk):
    sdk.voices.ivc.create(name="ChristopherAlexander", files=[synthetic_clip(2)])
    assert seconds(sdk, RACHEL) == 1
    assert (sdk.voices.get(RACHEL).voice_id, sdk.voices.get(RACHEL).name) == (RACHEL, "default")
    for name in ("ChristopherAlexandre", "Rachel"):
        assert refusal(lambda name=name: sdk.text_to_speech.convert(name, text="Hi.")) == (400, "invalid_value")


def test_cloning_replaces_no_voice_and_listings_take_their_filters(sdk):
    ids = [
        sdk.voices.ivc.create(name="Ada", files=[synthetic_clip(2)], labels={"language": "de"}).voice_id for _ in "12"
    ]
    assert ids == ["Ada", "Ada-2"]
    assert sdk.voices.get("ada").labels == {"language": "de"}

    def found(**filters):
        return [voice.voice_id for voice in sdk.voices.search(**filters).voices]

    assert found(voice_ids=["Ada-2", "nobody", RACHEL]) == ["Ada-2", RACHEL]
    assert found(category="cloned") == ids
    page = sdk.voices.search(page_size=2, gender="female")
    assert (len(page.voices), page.has_more, page.warnings) == (2, True, ["gender has no effect on this server"])
    assert found(page_size=2, next_page_token=page.next_page_token) == ["Ada-2"]
    assert sdk.voices.delete("Ada").status == "ok"
    assert found() == ["default", "Ada-2"]
    assert refusal(lambda: sdk.voices.delete("Ada")) == (404, "voice_not_found")


def test_a_voice_keeps_its_settings_and_a_request_wins_over_them(sdk):
    sdk.voices.ivc.create(name="Ada", files=[synthetic_clip(2)])
    assert sdk.voices.settings.get("Ada") == sdk.voices.settings.get_default()
    reply = sdk.voices.settings.update("Ada", request=VoiceSettings(speed=0.5, stability=0.3))
    assert reply.warnings == ["stability has no effect on this server"]
    assert (sdk.voices.settings.get("Ada").speed, sdk.voices.get("Ada").settings.stability) == (0.5, 0.3)
    assert (seconds(sdk, "Ada"), seconds(sdk, "Ada", voice_settings=VoiceSettings(speed=2))) == (2, 0.5)
    for voice, speed in [("Ada", 9), ("default", 1)]:
        update = partial(sdk.voices.settings.update, voice, request=VoiceSettings(speed=speed))
        assert refusal(update) == (400, "invalid_value")


def test_speech_to_speech_takes_files_and_raw_samples(sdk, stand_in):
    convert, options = sdk.speech_to_speech.convert, {"output_format": "ulaw_8000", "seed": 1}
    assert len(b"".join(convert(RACHEL, audio=synthetic_clip(2), **options))) == 2 * 8000
    raw = sdk.speech_to_speech.stream("default", audio=to_pcm(tone(1)), file_format="pcm_s16le_16", **options)
    assert len(b"".join(raw)) == 1.5 * 8000
    older = stand_in.http.post("/v1/speech-to-speech/default", files={"audio": synthetic_clip(2)}, data={"pitch": 2})
    assert "pitch has no effect" in older.headers["x-warnings"]


def test_the_client_is_told_of_each_field_that_does_nothing(stand_in):
    body = {"text": "Hi.", "previous_text": "So.", "output_format": "wav", "voice_settings": {"style": 1, "speed": 1}}
    reply = stand_in.http.post(f"/v1/text-to-speech/{RACHEL}?optimize_streaming_latency=3", json=body)
    named = {warning.split()[0] for warning in json.loads(reply.headers["x-warnings"])}
    assert named == {"optimize_streaming_latency", "previous_text", "response_format", RACHEL, "voice_settings.style"}


def test_what_is_not_served_says_so(sdk):
    for call in (sdk.user.get, sdk.history.list, partial(sdk.voices.update, "default", name="Ada")):
        assert refusal(call) == (404, "not_served")
