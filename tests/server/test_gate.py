"""The gate of a server that has no key."""

import pytest
from starlette.responses import Response
from starlette.testclient import TestClient

from tests.support import SPEECH
from vllm_omni_chatterbox.server.config import ServerConfig
from vllm_omni_chatterbox.server.gate import Gate
from vllm_omni_chatterbox.server.http.queue import Queue


@pytest.mark.parametrize(("origin", "status"), [("http://other.test", 403), ("http://app.test", 200), (None, 200)])
def test_a_form_from_another_site_needs_leave(origin, status):
    client = TestClient(Gate(Response(), ServerConfig(), Queue(1), ["http://app.test"]))
    headers = {"Origin": origin, "Sec-Fetch-Site": "cross-site"} if origin else {}
    assert client.post(SPEECH, headers=headers).status_code == status
