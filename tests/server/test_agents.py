"""What a phone agent needs of each route: G.711, other rates, and text that is still being written."""

import base64
import json

import numpy as np
import openai
import pytest
from websockets.exceptions import ConnectionClosedOK

from tests.server.sockets import OMNIS, REALTIME, Realtime, open_socket
from tests.support import RATE, SPEECH, eventually, speak
from vllm_omni_chatterbox.server.http import live_text

PAUSED = "One. [pause:1s] Two."  # three seconds from the stand-in


def from_mulaw(data):
    codes = ~np.frombuffer(data, np.uint8).astype(int)
    return np.where(codes & 128, -1, 1) * (((((codes & 15) << 3) + 132) << ((codes >> 4) & 7)) - 132) / 32768


def message(text, **fields):
    return {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}], **fields}


def test_mulaw_is_the_same_speech_at_8_khz(stand_in):
    reply = stand_in.http.post(SPEECH, json={"input": PAUSED, "response_format": "mulaw"})
    assert (reply.headers["content-type"], len(reply.content)) == ("audio/pcmu", 3 * 8000)
    assert np.abs(from_mulaw(reply.content) - speak(stand_in.http, PAUSED, sample_rate=8000)).max() < 0.02


def test_a_batch_takes_formats_rates_and_pauses_and_an_item_fails_alone(stand_in):
    items = [{"input": PAUSED}, {"input": PAUSED, "sample_rate": 16000}, {"input": "Hi.", "voice": "nobody"}]
    reply = stand_in.http.post(f"{SPEECH}/batch", json={"items": items, "response_format": "alaw"}).json()
    assert [len(base64.b64decode(result.get("audio_data", ""))) for result in reply["results"]] == [24000, 48000, 0]
    assert (reply["total"], reply["succeeded"], reply["failed"]) == (3, 2, 1)
    assert [result["status"] for result in reply["results"]] == ["success", "success", "error"]


@pytest.mark.parametrize(
    ("format", "size"),
    [({"type": "audio/pcmu"}, 24000), ({"type": "audio/pcma"}, 24000), ({"type": "audio/pcm", "rate": 16000}, 96000)],
)
def test_openais_sdk_speaks_conversation_items_in_each_format(stand_in, format, size):
    sdk = openai.OpenAI(websocket_base_url=stand_in.url.replace("http", "ws") + "/v1", api_key="any")
    with sdk.realtime.connect(model="gpt-realtime") as connection:
        connection.session.update(session={"audio": {"output": {"format": format}}, "word_timestamps": True})
        connection.conversation.item.create(item=message("Be brief.", role="system"))
        connection.conversation.item.create(item=message(PAUSED))
        connection.response.create()
        seen = [json.loads(connection.recv_bytes())]
        while seen[-1]["type"] != "response.done":
            seen.append(json.loads(connection.recv_bytes()))
    assert [event["type"] for event in seen[2:4]] == ["conversation.item.added", "conversation.item.done"]
    assert sum(len(base64.b64decode(event.get("delta", ""))) for event in seen) == size
    words = [{"word": "One.", "start": 0, "end": 1}, {"word": "Two.", "start": 2, "end": 3}]
    assert [word for event in seen for word in event.get("words", [])] == seen[-1]["response"]["words"] == words


def test_items_are_spoken_once_in_their_order_and_each_response_is_logged(stand_in, log):
    with open_socket(stand_in, REALTIME) as socket:
        (session := Realtime(socket)).send(
            "session.update", session={"word_timestamps": True, "pronunciations": {"C": "sea"}}
        )
        session.send("conversation.item.create", item=message("C.", id="c"))
        session.send("conversation.item.create", item=message("A.", id="a"), previous_item_id="root")
        session.send("conversation.item.create", item=message("B."), previous_item_id="a")
        session.send("conversation.item.create", item=message("Gone.", id="gone"))
        session.send("conversation.item.delete", item_id="gone")
        session.send("response.create")
        response = session.until("response.done")[-1]["response"]
        assert [word["word"] for word in response["words"]] == ["A.", "B.", "C."]
        assert stand_in.aligner.heard[-1] == " sea."
        session.send("response.create")
        assert session.until("error")[-1]["error"]["param"] == "input"
        session.send("conversation.item.create", item=message("a" * 100_001))
        assert session.until("error")[-1]["error"]["param"] == "item"
        assert log()[0].startswith(f"request id={socket.response.headers['x-request-id']}/{response['id']} ")


class Omni(Realtime):
    def until(self, type):
        """Audio stands as its size."""
        seen = []
        while not seen or seen[-1]["type"] != type:
            frame = self.socket.recv(60)
            seen.append({"type": "audio", "size": len(frame)} if isinstance(frame, bytes) else json.loads(frame))
        return seen

    def write(self, text):
        for start in range(0, len(text), 3):
            self.send("input.text", text=text[start : start + 3])


@pytest.fixture
def omni(stand_in):
    with open_socket(stand_in, OMNIS) as socket:
        yield Omni(socket)


def test_speech_starts_at_the_first_sentence_while_tokens_still_come(omni, log):
    omni.send("session.config", stream_audio=True, response_format="mulaw")
    omni.write("The first sentence of the answer is here. And th")
    seen = omni.until("audio")
    omni.write("en [pause:1s] the rest.")
    omni.send("input.done")
    start, *audio, done, end = seen + omni.until("session.done")
    assert (start["type"], start["sample_rate"], done["type"], done["error"]) == (
        "audio.start",
        8000,
        "audio.done",
        False,
    )
    assert sum(frame["size"] for frame in audio) == done["total_bytes"] == 4.1 * 8000
    assert (end["utterance_index"], end["total_sentences"]) == (0, 1)
    assert "characters=71 " in log()[0]


def test_word_timings_come_in_vllm_omnis_form(omni):
    omni.send("session.config", stream_audio=True, response_format="pcm", word_timestamps=True)
    omni.send("input.text", text=PAUSED)
    omni.send("input.done")
    *chunks, last = [event for event in omni.until("session.done") if event["type"] == "audio.chunk"]
    assert sum(len(base64.b64decode(chunk["audio_b64"])) for chunk in chunks) == 2 * 3 * RATE
    assert (chunks[-1]["chunk_end_ms"], last["timestamps"][1]) == (
        3000,
        {"word": "Two.", "start_ms": 2000, "end_ms": 3000},
    )


def test_a_default_session_gets_one_wav_for_each_utterance_and_close_waits_for_them(omni):
    omni.send("session.config")
    for _ in range(2):
        omni.write("The first sentence is here. And another.")
        omni.send("input.done")
    omni.send("session.close")
    for index in range(2):
        start, audio, done, _ = omni.until("session.done")
        assert (start["sentence_text"], start["format"]) == ("The first sentence is here. And another.", "wav")
        assert (audio["size"], done["utterance_index"]) == (44 + 2 * RATE, index)
    with pytest.raises(ConnectionClosedOK):
        omni.socket.recv(10)


@pytest.mark.parametrize(
    ("pieces", "cause"),
    [
        (["word " * 20_001], "100000 characters"),
        (["[pause:20] The end of it all.\n\n"] * 2, "more than 30 s"),
        ([" "], "no text"),
    ],
)
def test_an_utterance_has_limits_and_the_session_goes_on(omni, stand_in, monkeypatch, pieces, cause):
    monkeypatch.setattr(live_text, "IDLE_SECONDS", 0.5)
    stand_in.synthesizer.most_silence = 30
    omni.send("session.config", stream_audio=True, response_format="mulaw")
    for piece in pieces:
        omni.send("input.text", text=piece)
    assert cause in omni.until("error")[-1]["message"]
    eventually(stand_in.service.queue.empty.is_set)
    omni.send("input.done")
    omni.until("session.done")
    omni.send("input.text", text="Hello.")
    omni.send("input.done")
    assert omni.until("session.done")[-2]["error"] is False


def test_an_utterance_is_told_of_fields_that_do_nothing(omni):
    omni.send("session.config", stream_format="sse")
    omni.send("input.text", text="Hello.", voice="ada")
    omni.send("input.done")
    warnings = omni.until("audio.done")[-1]["warnings"]
    assert [warning.partition(" has no effect")[0] for warning in warnings] == ["stream_format", "input.text's voice"]


def test_a_socket_that_closes_ends_its_work(omni, stand_in):
    stand_in.engine.chunks[1].clear()
    omni.send("session.config", stream_audio=True, response_format="pcm")
    omni.send("input.text", text="The first sentence of the answer is here. And")
    omni.until("audio")
    omni.socket.close()
    eventually(lambda: not stand_in.engine.running, 5)


def test_a_preview_shows_the_reading_and_leaves_the_engine_alone(stand_in):
    stand_in.engine.fails = True
    body = {"input": "Pay $5 for SQL. [pause:2s]", "pronunciations": {"SQL": "sequel"}, "colour": "red"}
    preview = stand_in.http.post(f"{SPEECH}/preview", json=body).json()
    assert preview["text"] == "Pay five dollars for sequel.\n[pause:2s]"
    assert preview["warnings"] == ["colour has no effect on this server"]
