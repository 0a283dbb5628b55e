"""A client gets the model and the voice that it asked for, or an error."""

import pytest

from tests.support import SPEECH, synthetic_clip
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.voices.store import NewVoice, VoiceStore


@pytest.mark.parametrize("name", ["multilingual", "original", "dmeo", "me/my-fine-tune"])
def test_a_model_that_is_not_loaded_is_a_404_that_names_the_loaded_one(stand_in, name):
    for route in (SPEECH, f"{SPEECH}/preview", f"{SPEECH}/batch", "/tts"):
        response = stand_in.http.post(route, json={"input": "Hi.", "model": name, "items": [{"input": "Hi."}]})
        assert (response.status_code, response.json()["error"]["code"]) == (404, "model_not_found")
        assert "has loaded the model demo" in response.json()["error"]["message"]
    results = stand_in.http.post(f"{SPEECH}/batch", json={"items": [{"input": "Hi.", "model": name}]}).json()["results"]
    assert "has loaded the model demo" in results[0]["error"]


def test_the_names_that_mean_the_loaded_model(stand_in):
    stand_in.service.served_names = ["kokoro"]
    for name in ("", "Demo", "chatterbox", "tts-1-hd", "gpt-4o-mini-tts-2025-03-20", "eleven_flash_v2_5", "kokoro"):
        response = stand_in.http.post(SPEECH, json={"input": "Hi.", "model": name})
        assert (response.status_code, response.headers.get("x-warnings")) == (200, None)


def fingerprint(rig, **params):
    return rig.http.get("/v1/audio/models", params={"fingerprint": 1, **params}).json()["models"][0]["fingerprint"]


def test_speech_is_refused_once_the_clip_or_the_language_behind_a_name_has_changed(stand_in, monkeypatch, tmp_path):
    monkeypatch.setattr(stand_in.service.synthesizer.model.voices, "store", store := VoiceStore(tmp_path))
    seen = [fingerprint(stand_in)]
    assert fingerprint(stand_in, voice="alloy") == seen[0]
    assert stand_in.http.get("/v1/audio/models?fingerprint=1&voice=ada").status_code == 400
    for seed, language in [(0, None), (1, None), (1, "de")]:
        store.write(NewVoice.check("ada", synthetic_clip(6, seed), language, None), True)
        seen.append(fingerprint(stand_in, voice="ada"))
        bodies = [{"input": "Hi.", "voice": "ada", "fingerprint": each} for each in seen]
        assert [stand_in.http.post(SPEECH, json=body).status_code for body in bodies] == [409] * len(seen[1:]) + [200]


def test_the_fingerprint_follows_the_settings_that_can_be_heard(stand_in):
    def under(**settings):
        stand_in.service.host.settings = Settings(**settings)
        vars(stand_in.service).pop("_model_fingerprint", None)
        return fingerprint(stand_in)

    assert under() == under(tokens_per_step=3) != under(flow_steps=3)
    assert "fingerprint" not in stand_in.http.get("/v1/audio/models").json()["models"][0]
