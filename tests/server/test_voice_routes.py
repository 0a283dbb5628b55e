import json

import openai
import pytest

from tests.support import KEY, RATE, SPEECH, data_url, synthetic_clip
from vllm_omni_chatterbox.audio.decode import decode

VOICES = "/v1/audio/voices"
CLIP = synthetic_clip(2)


def names(http):
    return [voice["name"] for voice in http.get(VOICES).json()["voices"]]


def test_a_voices_life_through_the_sdk(demo_server, http):
    sdk = openai.OpenAI(base_url=f"{demo_server.url}/v1", api_key=KEY)
    voice = sdk.audio.voices.create(name="Ada L.ovelace", audio_sample=("ada.wav", CLIP), consent="consent-1")
    assert (voice.id, voice.object) == ("Ada L.ovelace", "audio.voice")
    assert voice.id in names(http)
    reply = sdk.audio.speech.create(model="tts-1", voice={"id": voice.id}, input="Hello.")
    assert "ignores the reference clip" in reply.response.headers["x-warnings"]

    with pytest.raises(openai.BadRequestError, match="not audio"):
        sdk.audio.voices.create(name=voice.id, audio_sample=("ada.wav", b"words " * 99), consent="consent-1")
    assert len(decode(http.get(f"{VOICES}/{voice.id}/audio").content, RATE)) == 2 * RATE

    assert sdk.audio.voices.delete(voice.id).deleted
    assert http.delete(f"{VOICES}/{voice.id}").status_code == 404


def test_a_dropped_clip_is_listed_and_speaks_by_its_file_name(demo_server, http):
    (clip := demo_server.voices / "Emily.wav").write_bytes(CLIP)
    assert "Emily" in names(http)
    assert http.post(SPEECH, json={"input": "Hello.", "voice": "Emily.wav"}).status_code == 200
    clip.unlink()


@pytest.mark.parametrize(
    ("data", "files", "field"),
    [
        ({"name": "../x"}, {"audio_sample": CLIP}, "name"),
        ({}, {"audio_sample": CLIP}, "name"),
        ({"name": "x"}, {"other": CLIP}, "audio_sample"),
        ({"name": "x", "audio_sample": "text"}, {"other": b""}, "audio_sample"),
        ({"name": "x", "language": "Klingon"}, {"audio_sample": CLIP}, "language"),
    ],
    ids=range(5),
)
def test_a_bad_upload_names_its_field(http, data, files, field):
    response = http.post(VOICES, data=data, files=files)
    assert (response.status_code, response.json()["error"]["param"]) == (400, field)


def test_ref_audio_is_inline_unless_the_operator_allows_more(demo_server, http, clips):
    assert http.post(SPEECH, json={"input": "Hello.", "ref_audio": data_url(CLIP)}).status_code == 200
    for reference, flag in (
        (f"{demo_server.url}/health", "--allowed-media-domains"),
        (clips[0].as_uri(), "--allowed-local-media-path"),
    ):
        assert flag in http.post(SPEECH, json={"input": "Hello.", "ref_audio": reference}).json()["error"]["message"]
        batch = http.post(f"{SPEECH}/batch", json={"items": [{"input": "Hello.", "ref_audio": reference}]})
        assert flag in batch.text


def test_conversion(http):
    route, fields = "/v1/audio/conversions", {"response_format": "wav", "seed": 1}
    response = http.post(route, data=fields, files={"source": CLIP, "ref_audio": synthetic_clip(2, 5)})
    assert len(decode(response.content, RATE)) == 2 * RATE
    assert "cannot convert" in json.loads(response.headers["x-warnings"])[0]
    assert http.post(route, data=fields, files={"source": b"words"}).json()["error"]["param"] == "source"
    assert http.post(route, data={"seed": "x"}, files={"source": CLIP}).json()["error"]["param"] == "seed"
