"""`two_machines.yaml` on a CPU. Start it with the `run` beside it."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.resources import files

import httpx
import pytest
from vllm_omni.config.stage_config import resolve_deploy_yaml

from benchmarks.harness import command, serving
from tests import support
from tests.host.test_stock import OPTIONS, TEXT, expected
from vllm_omni_chatterbox.host.pipeline import STAGE_CONFIGS

__all__ = ["expected"]


@contextmanager
def running(*words):
    with subprocess.Popen(list(map(str, words))) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def deployment(seeded, tmp_path_factory):
    assert [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))] == []
    connectors = resolve_deploy_yaml(STAGE_CONFIGS / "two_machines.yaml")["connectors"]
    config = tmp_path_factory.mktemp("config") / "machines.yaml"
    config.write_text(json.dumps({"base_config": str(STAGE_CONFIGS / "cpu.yaml"), "connectors": connectors}))
    shared = ["--model", seeded("original"), "--stage-config", config]
    shared += ["--omni-master-address", "127.0.0.1", "--omni-master-port", 26000]
    with ExitStack() as stack:
        stack.enter_context(running(files("mooncake") / "mooncake_master", "--enable_http_metadata_server=true"))
        headless = stack.enter_context(
            running(command("chatterbox-omni"), "serve", *shared, "--stage-id", 1, "--headless")
        )
        yield support.client(stack.enter_context(serving([*shared, "--stage-id", 0]))), headless


def stored_chunks():
    lines = httpx.get("http://127.0.0.1:9003/metrics", trust_env=False).text.splitlines()
    (count,) = (float(line.split()[-1]) for line in lines if line.startswith("master_key_count "))
    return count


def test_a_new_voice_gives_what_the_oracle_gives(deployment, clips, expected):
    voice = support.data_url(clips[0].read_bytes())
    ours = support.speak(deployment[0], TEXT, ref_audio=voice, seed=3, max_new_tokens=25, stream=False, **OPTIONS)
    support.assert_same_audio(ours, expected(clips[0], 3, 25, OPTIONS))


def test_streams_at_once_give_what_each_gives_alone_and_leave_no_chunk(deployment):
    def stream(seed):
        return support.speak(deployment[0], TEXT, seed=seed, max_new_tokens=90, stream=True)

    with ThreadPoolExecutor(6) as pool:
        together = list(pool.map(stream, range(6)))
    for seed, samples in enumerate(together):
        assert len(samples) == 90 * 960
        support.assert_same_audio(samples, stream(seed))
    assert stored_chunks() == 0


def test_the_headless_stage_stops_cleanly(deployment):
    deployment[1].terminate()
    assert deployment[1].wait(60) == 0
