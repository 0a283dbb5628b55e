import base64
import json
import time

import pytest
from websockets.exceptions import InvalidStatus

from tests.server.sockets import OMNIS, REALTIME, Realtime, open_socket
from tests.support import SENTENCES, assert_same_audio, eventually, metric, speak, synthetic_clip
from vllm_omni_chatterbox.audio.encode import from_pcm

BRIEF = ["Thank you for calling.", "Please sit down."]


@pytest.fixture
def realtime(demo_server):
    with open_socket(demo_server, REALTIME) as socket:
        (session := Realtime(socket)).until("session.created")
        yield session


@pytest.mark.parametrize("path", [REALTIME, OMNIS])
def test_the_key_guards_websockets(demo_server, path):
    with pytest.raises(InvalidStatus, match="401"):
        open_socket(demo_server, path, "wrong")


def test_parallel_responses_are_what_http_gives(realtime, http):
    realtime.send("session.update", session={"audio": {"output": {"format": {"type": "audio/pcm", "rate": 24000}}}})
    realtime.until("session.updated")
    for number in range(2):
        voice = {"output": {"voice": "marin"}}
        realtime.create(BRIEF[number], metadata={"n": number}, audio=voice, extra_params={"seed": 0})
    seen = realtime.until("response.done") + realtime.until("response.done")
    assert [event["type"] for event in seen[:2]] == ["response.created"] * 2
    for done in (event["response"] for event in seen if event["type"] == "response.done"):
        deltas = [event["delta"] for event in seen if "delta" in event and event["response_id"] == done["id"]]
        assert done["status"] == "completed"
        expected = speak(http, BRIEF[done["metadata"]["n"]])
        assert_same_audio(from_pcm(b"".join(map(base64.b64decode, deltas))), expected)


def test_a_sessions_speed_holds_for_its_responses(realtime, http):
    """By length alone: a change of rounding moves the places where the speech is spliced."""
    realtime.send("session.update", session={"audio": {"output": {"speed": 2}}})
    assert realtime.until("session.updated")[-1]["session"]["audio"]["output"]["speed"] == 2
    realtime.create(BRIEF[0], extra_params={"seed": 0})
    deltas = [event["delta"] for event in realtime.until("response.done") if "delta" in event]
    samples = from_pcm(b"".join(map(base64.b64decode, deltas)))
    assert len(samples) == len(speak(http, BRIEF[0], speed=2))


def test_a_cancel_or_a_disconnect_frees_the_queue(realtime, http):
    realtime.create(" ".join(SENTENCES * 20))
    realtime.send("response.cancel", response_id=realtime.until("response.output_audio.delta")[-1]["response_id"])
    assert realtime.until("response.done")[-1]["response"]["status"] == "cancelled"
    eventually(lambda: metric(http, "chatterbox_queue_depth") == 0)
    realtime.create(" ".join(SENTENCES * 20))
    realtime.until("response.output_audio.delta")
    assert metric(http, "chatterbox_queue_depth") == 1
    realtime.socket.close()
    eventually(lambda: metric(http, "chatterbox_queue_depth") == 0)


def test_a_client_that_stops_reading_holds_back_synthesis(realtime, http):
    before = metric(http, "chatterbox_audio_seconds_total")
    realtime.create("[pause:60s]" * 50)
    realtime.until("response.output_audio.delta")
    time.sleep(3)
    assert metric(http, "chatterbox_audio_seconds_total") - before < 1000
    assert realtime.until("response.done")[-1]["response"]["status"] == "completed"


def test_the_queue_bounds_responses_too(realtime):
    for _ in range(25):
        realtime.create(" ".join(SENTENCES))
    assert realtime.until("error")[-1]["error"]["code"] == "queue_full"
    realtime.send("response.cancel")
    assert {realtime.until("response.done")[-1]["response"]["status"] for _ in range(24)} == {"cancelled"}


@pytest.mark.parametrize(
    ("event", "named"),
    [
        ({"type": "input_audio_buffer.append"}, "type"),
        ({"type": "response.cancel"}, "response_cancel_not_active"),
        ({"type": "response.create", "response": {"input": [1]}}, "input"),
        ({"type": "response.create", "response": {"input": [{"content": [{"text": "a" * 100_001}]}]}}, "input"),
        ({"type": "session.update", "session": {"audio": {"output": {"voice": "nobody"}}}}, "voice"),
        ({"type": "session.update", "session": {"audio": {"output": {"format": {"type": "audio/opus"}}}}}, "format"),
        ([], "body"),
    ],
    ids=range(7),
)
def test_anything_else_is_an_error_and_the_session_goes_on(realtime, event, named):
    realtime.socket.send(json.dumps(event))
    error = realtime.until("error")[-1]["error"]
    assert named in (error["param"], error["code"])
    realtime.send("session.update", session={})
    realtime.until("session.updated")


def test_omnis_websocket_speaks_with_a_saved_voice_as_http_does(demo_server, http):
    http.post("/v1/audio/voices", data={"name": "Socket"}, files={"audio_sample": synthetic_clip(2)}).raise_for_status()
    text = f"[pause:1s] {SENTENCES[1]}"
    config = {"voice": "Socket", "stream_audio": True, "response_format": "pcm", "split_granularity": "sentence"}
    with open_socket(demo_server, OMNIS) as socket:
        socket.send(json.dumps({"type": "session.config", "model": "tts-1", "seed": 0, **config}))
        socket.send(json.dumps({"type": "input.text", "text": text + " And"}))
        assert json.loads(socket.recv(60))["type"] == "audio.start"
        audio = b""
        while isinstance(message := socket.recv(60), bytes):
            audio += message
    expected = speak(http, text, voice="Socket")
    http.delete("/v1/audio/voices/Socket")
    assert json.loads(message)["error"] is False
    assert_same_audio(from_pcm(audio), expected)
