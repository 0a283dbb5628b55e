"""`two_machines.yaml` on a CPU. Start it with the `run` beside it."""

import json
import os
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from importlib.resources import files

import httpx
import psutil
import pytest
from vllm_omni.config.stage_config import resolve_deploy_yaml

from benchmarks.harness import command, serving
from tests import support
from tests.engines.omni.test_stock import OPTIONS, TEXT, expected
from vllm_omni_chatterbox.engines.omni.plugin.pipeline import STAGE_CONFIGS

__all__ = ["expected"]

NAMED, OTHER = "10.0.0.1", "10.1.0.1"  # of the two network cards that `run` makes


@contextmanager
def running(*words):
    with subprocess.Popen(list(map(str, words))) as process:
        try:
            yield process
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def deployment(seeded, tmp_path_factory):
    assert {name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))} == set()
    os.environ.update(THIS_HOST=NAMED, MOONCAKE_HOST=NAMED)
    connectors = resolve_deploy_yaml(STAGE_CONFIGS / "two_machines.yaml")["connectors"]
    config = tmp_path_factory.mktemp("config") / "machines.yaml"
    config.write_text(json.dumps({"base_config": str(STAGE_CONFIGS / "cpu.yaml"), "connectors": connectors}))
    shared = ["--model", seeded("original"), "--stage-config", config]
    shared += ["--omni-master-address", NAMED, "--omni-master-port", 26000]
    with ExitStack() as stack:
        master = files("mooncake") / "mooncake_master"
        stack.enter_context(running(master, f"--rpc_address={NAMED}", "--metrics_host=127.0.0.1"))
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


def test_nothing_listens_at_an_address_that_the_operator_did_not_name(deployment):
    def open_at(address):
        found = set()
        for each in psutil.net_connections("tcp"):
            with socket.socket() as probe:
                if each.status == psutil.CONN_LISTEN and probe.connect_ex((address, each.laddr.port)) == 0:
                    found.add((psutil.Process(each.pid).name(), each.laddr))
        return found

    assert open_at(OTHER) == set()
    assert len(open_at(NAMED)) >= 5  # the master's port, and Mooncake's two in each stage


def test_the_headless_stage_stops_cleanly(deployment):
    deployment[1].terminate()
    assert deployment[1].wait(60) == 0
