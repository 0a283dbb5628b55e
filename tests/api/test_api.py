import asyncio
import os
import signal
import subprocess
import sys
import time
from functools import partial
from subprocess import PIPE

import pytest

from tests.api.local import stand_in_engine
from tests.server.stand_in import Engine
from tests.support import eventually
from vllm_omni_chatterbox import AsyncChatterbox, SynthesisError


@pytest.fixture
def calls(monkeypatch):
    """Only the order of starts and stops matters to these tests."""
    calls = []

    class Slow(Engine):
        def start(self):
            calls.append("starting")
            time.sleep(0.2)
            calls.append("started")

        def stop(self):
            calls.append("stopped")

    stand_in_engine(monkeypatch, Slow)
    return calls


def test_an_error_in_the_block_stops_the_engine(calls):
    async def run():
        with pytest.raises(ZeroDivisionError):
            async with AsyncChatterbox("demo") as tts:
                raise ZeroDivisionError
        with pytest.raises(SynthesisError, match="not running"):
            await tts.generate("Hello.")

    asyncio.run(run())
    assert calls == ["starting", "started", "stopped"]


@pytest.mark.parametrize("cancels", [1, 2])
def test_a_cancelled_start_leaves_no_engine(calls, cancels):
    async def run():
        entering = asyncio.create_task(AsyncChatterbox("demo").__aenter__())
        while not calls:
            await asyncio.sleep(0.001)
        for _ in range(cancels):
            entering.cancel()
            await asyncio.sleep(0.01)
        with pytest.raises(asyncio.CancelledError):
            await entering

    asyncio.run(run())
    eventually(lambda: calls == ["starting", "started", "stopped"], seconds=0 if cancels == 1 else 5)


SCRIPT = """
import multiprocessing
import pytest
from tests.api.local import Engine, stand_in_engine
from vllm_omni_chatterbox import Chatterbox
from vllm_omni_chatterbox.engines.omni.process import without_main_module

class WithAStage(Engine):
    def start(self):
        with without_main_module():
            (stage := multiprocessing.get_context("spawn").Process(target=print, args=("a stage ran",))).start()
        stage.join()
        self.chunks[1].clear()
        super().start()

    def stop(self):
        print("stopped")

stand_in_engine(pytest.MonkeyPatch(), WithAStage)
for chunk in Chatterbox("demo").stream("We go on and on for a while. " * 90):
    print("speaking", flush=True)
"""


def test_ctrl_c_in_a_script_with_no_guard_and_no_with_stops_the_engine(tmp_path, pytestconfig):
    """test_engine.py interrupts the real engine, and sees that stopping it leaves no process."""
    (script := tmp_path / "script.py").write_text(SCRIPT)
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    options = {"env": os.environ | {"PYTHONPATH": str(pytestconfig.rootpath)}, "preexec_fn": heed_ctrl_c, "text": True}
    with subprocess.Popen([sys.executable, script], stdout=PIPE, stderr=PIPE, **options) as program:
        assert [program.stdout.readline() for _ in range(2)] == ["a stage ran\n", "speaking\n"]
        program.send_signal(signal.SIGINT)
        said, complaint = program.communicate(timeout=60)
    assert (said, "KeyboardInterrupt" in complaint) == ("stopped\n", True)
