import subprocess
import sys

# In a process of its own, since pytest-timeout needs the alarm signal.
INTERRUPTS = """
import asyncio, random, signal, time
from vllm_omni_chatterbox.api.loop_thread import LoopThread

signal.signal(signal.SIGALRM, signal.default_int_handler)
loop, chance = LoopThread("test"), random.Random(0)
for _ in range(1000):
    try:
        deadline = time.monotonic() + 5
        signal.setitimer(signal.ITIMER_REAL, chance.uniform(0.0002, 0.001))
        while time.monotonic() < deadline:
            loop.run(asyncio.sleep(0))
        raise SystemExit("an interrupt was lost")
    except KeyboardInterrupt:
        assert loop.run(asyncio.sleep(0, "alive"), timeout=5) == "alive"
"""


def test_an_interrupt_at_any_moment_reaches_the_caller_and_leaves_the_loop_working():
    result = subprocess.run([sys.executable, "-W", "ignore", "-c", INTERRUPTS], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
