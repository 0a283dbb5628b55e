import asyncio
import signal
import subprocess
import sys
import threading
from functools import partial
from subprocess import PIPE

import numpy as np
import psutil
import pytest

from tests.support import RATE, SENTENCES, assert_same_audio, eventually, is_gone
from vllm_omni_chatterbox import AsyncChatterbox, InvalidRequest, SynthesisError
from vllm_omni_chatterbox.audio.decode import decode
from vllm_omni_chatterbox.quality.scoring import score


def stages():
    return [child for child in psutil.Process().children() if "Stage" in child.name() and not is_gone(child)]


def test_the_async_api_with_the_fast_preset(hear, clips, tmp_path):
    heard_first = threading.Event()

    def writer():
        yield from (word + " " for word in SENTENCES[1].split())
        assert heard_first.wait(60), "speech did not start before the text ended"
        yield SENTENCES[2]

    async def use(tts):
        one, many = await tts.generate(SENTENCES[3], seed=1), await tts.generate(SENTENCES[2:5], seed=1)
        assert_same_audio(many[1].samples, one.samples)
        one.save(tmp_path / "one.flac")
        assert len(decode((tmp_path / "one.flac").read_bytes(), RATE)) == len(one.samples)

        live = []
        async for chunk in tts.stream(writer(), seed=2):
            heard_first.set()
            live.append(chunk.samples)
        spoken = np.concatenate([*live, *(audio.samples for audio in many)])
        text = " ".join(SENTENCES[1:3] + SENTENCES[2:5])
        assert score(text, hear(spoken), "en").rate <= 0.2

        tts.voices.add("ada", clips[0])
        for voice in ("ada", str(clips[1]), clips[1].read_bytes()):
            assert "ignores the reference clip" in (await tts.generate("Hello.", voice)).warnings[0]
        for field, call in (("voice", tts.generate("Hi.", "eve")), ("sede", tts.generate("Hi.", sede=1))):
            with pytest.raises(InvalidRequest, match=field):
                await call

    async def run():
        with pytest.raises(ZeroDivisionError):
            async with AsyncChatterbox("demo", preset="fast", voices_dir=tmp_path) as tts:
                await use(tts)
                assert len(stages()) == 2
                raise ZeroDivisionError
        assert stages() == []
        with pytest.raises(SynthesisError, match="not running"):
            await tts.generate("Hello.")

    asyncio.run(run())


def test_ctrl_c_in_a_script_with_no_guard_and_no_with_leaves_no_process(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from vllm_omni_chatterbox import Chatterbox\n"
        "for chunk in Chatterbox('demo').stream('We go on and on for a while. ' * 900):\n"
        "    print('speaking', flush=True)\n"
    )
    heed_ctrl_c = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # a shell's background jobs ignore it
    with subprocess.Popen([sys.executable, script], stdout=PIPE, stderr=PIPE, preexec_fn=heed_ctrl_c) as program:
        assert b"speaking\n" in program.stdout
        children = psutil.Process(program.pid).children(recursive=True)
        program.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in program.communicate(timeout=60)[1]
    eventually(lambda: all(map(is_gone, children)))
