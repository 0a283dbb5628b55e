"""Speech that ran to its token budget, and could not be made again, never ends like a success."""

import httpx
import pytest

from tests.server.sockets import REALTIME, Realtime, open_socket
from tests.support import SPEECH, events


@pytest.fixture
def runaway(stand_in):
    stand_in.engine.reached_limit = lambda *_: True
    return stand_in


@pytest.mark.parametrize("path", [SPEECH, "/v1/text-to-speech/default", "/v1/text-to-speech/default/with-timestamps"])
def test_a_whole_file_is_refused(runaway, path):
    assert runaway.http.post(path, json={"text": "Hi.", "stream": False}).status_code == 500


@pytest.mark.parametrize("path", [SPEECH, "/v1/text-to-speech/default/stream/with-timestamps"])
def test_a_stream_is_cut(runaway, path):
    with pytest.raises(httpx.RemoteProtocolError):
        runaway.http.post(path, json={"text": "Hi."})


def test_replies_with_segments_mark_it(runaway):
    assert events(runaway.http, "Hi.")[-1]["segments"][0]["cut_short"]
    assert runaway.http.post(SPEECH, json={"input": "Hi.", "word_timestamps": True}).json()["segments"][0]["cut_short"]


def test_a_realtime_response_is_incomplete(runaway):
    with open_socket(runaway, REALTIME) as socket:
        (session := Realtime(socket)).create("Hi.")
        assert session.until("response.done")[-1]["response"]["status"] == "incomplete"
