"""Each field that a client may send takes effect, or the client is told."""

import base64
import json

import pytest

from tests.support import SPEECH, synthetic_clip
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.server.speech.request import parse_speech_request

BOTH = {"predefined_voice_id": "ada", "reference_audio_filename": "bob"}


@pytest.mark.parametrize(
    ("fields", "meant", "told_of"),
    [
        (BOTH | {"voice_mode": "clone"}, {"voice": "bob"}, None),
        (BOTH | {"voice_mode": "predefined"}, {"voice": "ada"}, None),
        (BOTH | {"voice_mode": "predefined", "predefined_voice_id": None}, {"voice": "bob"}, None),
        (BOTH | {"voice_mode": "clone", "predefined_voice_id": ""}, {"voice": "bob"}, None),
        (BOTH, {"voice": "ada"}, "reference_audio_filename"),
        ({"voice_mode": ["design"]}, {}, "voice_mode"),
        ({"voice": "ada", "ref_audio": "data:"}, {}, "voice"),
        ({"voice": "alloy", "ref_audio": "data:"}, {}, None),
        ({"task_type": "VoiceDesign"}, {}, "task_type"),
        ({"split_text": False}, {"split": "none"}, None),
        ({"split_text": True, "split": "sentences"}, {"split": "sentences"}, None),
        ({"split_text": False, "split": "sentences"}, {"split": "sentences"}, "split_text"),
        ({"split": "none", "sentence_chunking": True}, {"split": "none"}, "sentence_chunking"),
        ({"extra_params": {"extra_params": {"seed": 1}}}, {"seed": None}, "extra_params"),
    ],
)
def test_fields_that_overlap(fields, meant, told_of):
    request, warnings = parse_speech_request({"input": "Hi."} | fields)
    assert request.model_dump(include=set(meant)) == meant
    assert [warning.split()[0] for warning in warnings] == [told_of] * bool(told_of)


def test_a_switch_that_is_not_true_or_false_is_refused():
    with pytest.raises(InvalidRequest, match="split_text"):
        parse_speech_request({"input": "Hi.", "split_text": "false"})


def test_a_batch_items_voice_wins_over_the_shared_clip():
    request, warnings = parse_speech_request({"ref_audio": "data:"}, {"input": "Hi.", "voice": "ada"})
    assert (request.voice, request.ref_audio, warnings) == ("ada", None, [])


def test_a_batch_tells_of_shared_fields_too_and_its_items_are_whole_files(stand_in):
    body = {"instructions": "Be glad.", "input": "Lost.", "items": [{"input": "Hi.", "stream_format": "sse", "x": 1}]}
    (result,) = stand_in.http.post(f"{SPEECH}/batch", json=body).json()["results"]
    assert {warning.split()[0] for warning in result["warnings"]} == {"instructions", "input", "stream_format", "x"}
    wav = base64.b64decode(result["audio_data"])
    assert int.from_bytes(wav[4:8], "little") == len(wav) - 8


@pytest.mark.parametrize("route", [SPEECH, "/tts"])
def test_a_field_in_the_url_is_reported(stand_in, route):
    response = stand_in.http.post(f"{route}?voice=ada", json={"input": "Hi."})
    assert json.loads(response.headers["x-warnings"]) == ["the URL's voice has no effect on this server"]


def test_a_conversion_checks_its_model_and_tells_of_other_fields(stand_in):
    def convert(**fields):
        return stand_in.http.post("/v1/audio/conversions", data=fields, files={"file": synthetic_clip(1, 0)})

    assert convert(model="turbo").status_code == 404
    told = json.loads(convert(model="demo", speed=2, seed=1, response_format="wav").headers["x-warnings"])
    assert [warning for warning in told if "no effect" in warning] == ["speed has no effect on this server"]


def test_a_batch_item_that_ran_away_is_an_error(stand_in):
    stand_in.engine.reached_limit = lambda prompt, samples: True
    (result,) = stand_in.http.post(f"{SPEECH}/batch", json={"items": [{"input": "Hi."}]}).json()["results"]
    assert "was cut short" in result["error"]
