"""How a server ends. The real one is the shared one, at the very end of its tests."""

import asyncio
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from types import SimpleNamespace

import httpx
import pytest

from tests.support import SENTENCES, SPEECH, chunk_files, eventually, is_gone, metric, speak
from vllm_omni_chatterbox.server.service import engine_died


def test_a_second_signal_cuts_requests_short_and_is_no_failure(stand_in):
    service, server = stand_in.service, SimpleNamespace(should_exit=False)

    async def live():
        await asyncio.gather(service._drain(server), service._watch_engine(server))

    async def check_health():
        assert not server.should_exit, "the engine now stops on purpose"

    stand_in.engine.check_health = check_health
    stand_in.engine.chunks[0].clear()
    life = asyncio.run_coroutine_threadsafe(live(), stand_in.loop)
    with ThreadPoolExecutor() as pool:
        pending = pool.submit(stand_in.http.post, SPEECH, json={"input": "Hello.", "stream": False})
        eventually(lambda: stand_in.engine.running)
        stand_in.loop.call_soon_threadsafe(service._on_signal)
        eventually(lambda: stand_in.http.get("/health").status_code == 503)
        assert not pending.done()
        stand_in.loop.call_soon_threadsafe(service._on_signal)
        assert (pending.result(10).status_code, pending.result().json()["error"]["code"]) == (503, "shutting_down")
    life.result(10)
    assert (server.should_exit, engine_died.is_set()) == (True, False)


@pytest.mark.last
def test_a_drain_finishes_requests_and_a_stage_that_hangs_breaks_the_stream_and_ends_the_server(demo_server, http):
    before, processes = chunk_files(), demo_server.processes()
    body = {"input": " ".join(SENTENCES * 20), "stream_format": "sse"}
    with http.stream("POST", SPEECH, json=body) as response, ThreadPoolExecutor() as pool:
        lines, seen = response.iter_lines(), []
        next(lines)
        reading = pool.submit(seen.extend, filter(None, lines))
        pending = pool.submit(speak, http, " ".join(SENTENCES[:4]), stream=False, max_new_tokens=100)
        eventually(lambda: metric(http, "chatterbox_queue_depth") == 2)
        demo_server.process.send_signal(signal.SIGTERM)
        eventually(lambda: http.get("/health").status_code == 503)
        assert http.post(SPEECH, json={"input": "Hello."}).status_code == 503
        assert len(pending.result()) == 960 * 100

        next(process for process in processes if "stage1" in " ".join(process.cmdline())).suspend()
        eventually(lambda: chunk_files() - before)
        unread = chunk_files() - before
        with pytest.raises(httpx.RemoteProtocolError):
            reading.result()
    assert "hangs" in seen[-1]
    with suppress(httpx.TransportError):  # it may have gone already
        assert "hangs" in http.get("/health").json()["reason"]
    assert demo_server.process.wait(60) == 1
    eventually(lambda: all(map(is_gone, processes)))
    eventually(lambda: not unread & chunk_files())  # another engine's may be among them, but not for long
