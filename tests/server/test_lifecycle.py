"""How a server lives and ends. The shared one is drained at the very end of its tests."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx
import pytest

from benchmarks.harness import serving
from tests import support
from tests.support import SENTENCES, SPEECH, assert_same_audio, chunk_files, eventually, is_gone, metric, speak
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.server import shutdown


def stages_of(server):
    return [process for process in server.processes() if not is_gone(process) and "Stage" in process.name()]


@contextmanager
def ending(rig, monkeypatch):
    """Runs a stand-in's shutdown. Gives uvicorn's two flags, and a call that sends a signal."""
    monkeypatch.setattr(shutdown, "LAST_WORDS_SECONDS", 0.05)
    server = SimpleNamespace(should_exit=False, force_exit=False)
    plan = shutdown.Shutdown(server, rig.service.queue, rig.engine, 300)

    async def live():
        await asyncio.gather(plan.drain(), plan.watch_engine())

    async def check_health():
        assert not server.should_exit, "the engine now stops on purpose"

    rig.engine.check_health = check_health
    life = asyncio.run_coroutine_threadsafe(live(), rig.loop)
    yield server, lambda: rig.loop.call_soon_threadsafe(plan.on_signal)
    life.result(10)
    assert (server.force_exit, shutdown.failures) == (True, [])


def test_a_second_signal_cuts_requests_short_and_is_no_failure(stand_in, monkeypatch):
    stand_in.engine.chunks[0].clear()
    with ending(stand_in, monkeypatch) as (_, send_signal), ThreadPoolExecutor() as pool:
        pending = pool.submit(stand_in.http.post, SPEECH, json={"input": "Hello.", "stream": False})
        eventually(lambda: stand_in.engine.running)
        send_signal()
        eventually(lambda: stand_in.http.get("/health").status_code == 503)
        assert not pending.done()
        send_signal()
        assert (pending.result(10).status_code, pending.result().json()["error"]["code"]) == (503, "shutting_down")


def test_connections_that_still_hold_audio_have_the_rest_of_the_drain(stand_in, monkeypatch):
    with ending(stand_in, monkeypatch) as (server, send_signal):
        send_signal()
        eventually(lambda: server.should_exit)
        time.sleep(4 * shutdown.LAST_WORDS_SECONDS)
        assert not server.force_exit
        send_signal()


@contextmanager
def crowded(stages, neighbours=15):
    """Puts the stages on one core, beside programs that want all of it."""
    cores, threads = os.sched_getaffinity(0), [thread.id for stage in stages for thread in stage.threads()]
    busy = [subprocess.Popen([sys.executable, "-S", "-c", "while True: pass"]) for _ in range(neighbours)]
    try:
        for task in (*threads, *(process.pid for process in busy)):
            os.sched_setaffinity(task, [min(cores)])
        yield
    finally:
        for process in busy:
            process.kill()
            process.wait()
        for task in (thread.id for stage in stages for thread in stage.threads()):
            os.sched_setaffinity(task, cores)


def test_slow_speech_beside_busy_programs_is_no_hang(demo_server, http):
    stages = stages_of(demo_server)
    with ThreadPoolExecutor() as pool:
        with crowded(stages):
            pending = pool.submit(speak, http, " ".join(SENTENCES[:4]), stream=False, split="none")
            used, seconds = sum(sum(stage.cpu_times()[:2]) for stage in stages), 1.5 * demo_server.watchdog_seconds
            with pytest.raises(TimeoutError):  # so all that time there was no audio
                pending.result(seconds)
            assert sum(sum(stage.cpu_times()[:2]) for stage in stages) - used < 0.25 * seconds
        assert len(pending.result()) > 5 * support.RATE
    assert http.get("/health").status_code == 200


@pytest.mark.last
def test_a_drain_lets_audio_flow_to_its_end_and_the_exit_status_is_0(demo_server, http):
    text, processes = " ".join(SENTENCES[:5]), demo_server.processes()
    whole = speak(http, text, split="sentences")
    body = {"input": text, "seed": 0, "response_format": "pcm", "split": "sentences"}
    with http.stream("POST", SPEECH, json=body) as response:
        parts = response.iter_bytes()
        received = next(parts)
        assert metric(http, "chatterbox_queue_depth") == 1
        os.killpg(demo_server.process.pid, signal.SIGINT)  # as Ctrl-C does
        eventually(lambda: http.get("/health").status_code == 503)
        assert http.post(SPEECH, json={"input": "Hello."}).json()["error"]["code"] == "shutting_down"
        received += b"".join(parts)
    assert_same_audio(from_pcm(received), whole)
    assert demo_server.process.wait(60) == 0
    eventually(lambda: all(map(is_gone, processes)))


@pytest.mark.own_engine
def test_an_idle_server_unloads_and_wakes_and_one_hung_replica_ends_it(tmp_path):
    replicas = json.dumps({"1": {"num_replicas": 2, "devices": "1,2"}})
    flags = ["--model", "demo", "--unload-after", 2, "--watchdog-seconds", 4, "--stage-overrides", replicas]
    with (tmp_path / "log").open("wb") as log, serving(flags, stderr=log) as server, support.client(server) as http:
        before = speak(http, "Hello.")
        with http.stream("POST", SPEECH, json={"input": " ".join(SENTENCES * 5)}):  # which keeps it loaded
            stages, loaded = stages_of(server), server.memory_bytes()
            assert len(stages) == 3, server.processes()
            forked_from = {stage.parent() for stage in stages} - {server.processes()[0]}
        eventually(lambda: all(map(is_gone, [*stages, *forked_from])))
        assert server.memory_bytes() < 0.6 * loaded
        for path in (
            "/health",
            "/ping",
            "/metrics",
            "/v1/models",
            "/v1/audio/models",
            "/v1/audio/voices",
            "/v2/voices",
        ):
            assert http.get(path).status_code == 200
        assert http.post(f"{SPEECH}/preview", json={"input": "Hi."}).status_code == 200
        assert (http.get("/health").json(), stages_of(server)) == ({"status": "healthy", "loaded": False}, [])

        with ThreadPoolExecutor() as pool:
            for samples in pool.map(lambda _: speak(http, "Hello."), range(2)):
                assert_same_audio(samples, before)

        processes, chunks = server.processes(), chunk_files()
        next(stage for stage in stages_of(server) if "stage1_replica1" in stage.name()).suspend()
        replies = []  # every second request goes to the stopped replica, and the other keeps delivering
        with ThreadPoolExecutor(64) as pool:
            while server.process.poll() is None and len(replies) < 100:
                replies.append(pool.submit(http.post, SPEECH, json={"input": "Hi.", "max_new_tokens": 2}))
                with suppress(subprocess.TimeoutExpired):
                    server.process.wait(0.3)
            assert server.process.poll() == 1
    answered = [reply.result() for reply in replies if not isinstance(reply.exception(), httpx.TransportError)]
    assert sum(response.status_code == 200 for response in answered) >= 2
    assert "code2wav (replica 1)" in next(each for each in answered if each.status_code == 500).text
    assert "the engine hangs: code2wav (replica 1)" in (tmp_path / "log").read_text()
    eventually(lambda: all(map(is_gone, processes)))
    left = chunk_files() - chunks
    eventually(lambda: not left & chunk_files())  # another engine's may be among them, but not for long
