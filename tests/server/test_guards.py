import time
from contextlib import ExitStack

import pytest

from tests import support
from tests.support import KEY, SENTENCES, SPEECH, eventually, metric, speak

LONG = {"input": " ".join(SENTENCES * 50), "response_format": "pcm"}


@pytest.mark.parametrize("key", [None, "wrong"])
@pytest.mark.parametrize(
    "route",
    [
        "POST /v1/audio/speech",
        "POST /v1/audio/speech/batch",
        "POST /v1/audio/conversions",
        "GET /v1/audio/voices",
        "POST /v1/audio/voices",
        "GET /v1/audio/voices/ada/audio",
        "DELETE /v1/audio/voices/ada",
        "GET /v1/audio/models",
        "POST /v1/text-to-speech/ada",
        "GET /v1/voices",
        "POST /tts",
        "GET /get_predefined_voices",
        "POST /invocations",
    ],
)
def test_the_key_guards_every_route(demo_server, route, key):
    response = support.client(demo_server, key).request(*route.split())
    assert (response.status_code, response.json()["error"]["code"]) == (401, "invalid_api_key")


@pytest.mark.parametrize(
    "path", ["/", "/page/main.js", "/health", "/livez", "/readyz", "/metrics", "/docs", "/static/swagger-ui.css"]
)
def test_what_needs_no_key(demo_server, path):
    assert support.client(demo_server, None).get(path).status_code == 200


@pytest.mark.parametrize(
    "path", ["/v1/omni/sleep", "/v1/omni/wakeup", "/v1/chat/completions", "/v1/videos", "/invocations"]
)
def test_vllm_omnis_routes_for_other_models_are_absent(http, path):
    assert http.post(path, json={"stage_ids": [0, 1]}).status_code == 404


@pytest.mark.parametrize(("origin", "allowed"), [("http://app.test", "http://app.test"), ("http://other.test", None)])
def test_cors_is_for_the_listed_origins_alone(demo_server, origin, allowed):
    stranger, asking = support.client(demo_server, None), {"Origin": origin, "Access-Control-Request-Method": "POST"}
    for response in (stranger.options(SPEECH, headers=asking), stranger.get("/health", headers=asking)):
        assert response.headers.get("access-control-allow-origin") == allowed


@pytest.mark.parametrize("says_its_length", [True, False])
@pytest.mark.parametrize("route", [SPEECH, "/v1/audio/voices"])
def test_a_huge_body_is_refused(http, route, says_its_length):
    parts = [b'--b\r\nContent-Disposition: form-data; name="f"; filename="f"\r\n\r\n', *[bytes(2**20)] * 37]
    content, headers = (
        b"".join(parts) if says_its_length else iter(parts),
        {"Content-Type": "multipart/form-data; boundary=b"},
    )
    assert http.post(route, content=content, headers=headers).status_code == 413


def test_a_full_queue_refuses_and_closed_streams_free_everything(demo_server, http):
    refusals = metric(http, "chatterbox_refusals_total")
    with ExitStack() as streams:
        for _ in range(24):
            body = {"input": "[pause:60s]" * 20, "response_format": "pcm"}  # more than a socket holds
            assert streams.enter_context(http.stream("POST", SPEECH, json=body)).status_code == 200
        refused = http.post(SPEECH, json={"input": "Hello."})
        assert (refused.status_code, refused.headers["retry-after"]) == (429, "2")
        assert metric(http, "chatterbox_queue_depth") == 24
        assert metric(http, "chatterbox_refusals_total") == refusals + 1
    eventually(lambda: metric(http, "chatterbox_queue_depth") == 0)
    assert len(speak(http, "Hello."))


def test_a_client_that_leaves_a_whole_file_request_frees_it(demo_server, http):
    def counted(*labels):
        lines = [line for line in http.get("/metrics").text.splitlines() if all(label in line for label in labels)]
        return sum(float(line.split()[-1]) for line in lines)

    kinds = [("http_requests_total{", '"5xx"'), ("chatterbox_requests_total{", "client_left")]
    before = [counted(*kind) for kind in kinds]
    with pytest.raises(Exception, match="timed out"):
        http.post(SPEECH, json=LONG | {"stream": False}, timeout=2)
    eventually(lambda: [counted(*kind) for kind in kinds] == [before[0], before[1] + 1])
    assert "vllm:num_requests_running{" in http.get("/metrics").text
    assert metric(http, "chatterbox_queue_depth") == metric(http, "vllm:num_requests_running") == 0

    def busy_share():
        before = sum(sum(process.cpu_times()[:2]) for process in demo_server.processes())
        time.sleep(2)
        return (sum(sum(process.cpu_times()[:2]) for process in demo_server.processes()) - before) / 2

    eventually(lambda: busy_share() < 0.3)


def test_metrics_count_a_request(http):
    names = ["chatterbox_first_audio_seconds_count", "chatterbox_real_time_factor_count"]
    before = [metric(http, name) for name in names]
    speak(http, "Hello.")
    assert [metric(http, name) for name in names] == [count + 1 for count in before]


def test_the_key_is_in_no_reply(http):
    assert KEY not in http.get("/metrics").text + http.get("/openapi.json").text + http.get("/v1/models").text
