"""With ElevenLabs' own SDK, unchanged."""

import base64
import io

import av
import pytest
from elevenlabs import VoiceSettings
from elevenlabs.client import ElevenLabs
from elevenlabs.core.api_error import ApiError

from tests.support import KEY, RATE, assert_same_audio, speak
from vllm_omni_chatterbox.audio.encode import from_pcm

TEXT = 'Pay $5. <break time="1s" />\nThanks!'


@pytest.fixture
def speech(stand_in):
    return ElevenLabs(base_url=stand_in.url, api_key="any").text_to_speech


def test_the_real_server_takes_their_key_lists_and_speaks(demo_server, http):
    sdk = ElevenLabs(base_url=demo_server.url, api_key=KEY)
    assert sdk.voices.get_all().voices[0].voice_id == sdk.voices.get("default").name == "default"
    assert [voice.name for voice in sdk.voices.search(search="DEFAU").voices] == ["default"]
    assert [(model.model_id, model.can_do_text_to_speech) for model in sdk.models.list()] == [("demo", True)]
    parts = sdk.text_to_speech.stream(
        "default", text="Hello.", model_id="eleven_flash_v2_5", seed=0, output_format="pcm_24000"
    )
    assert_same_audio(from_pcm(b"".join(parts)), speak(http, "Hello."))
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
