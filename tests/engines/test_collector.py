import subprocess
import sys

# Each request is a cycle of 100 objects, and 64 are under way at once.
SERVER = """
import collections, gc, weakref
from vllm_omni_chatterbox.engines import collector

class Request:
    def __init__(self):
        self.parts = [[self] for _ in range(100)]

collector.collect_rarely()
imported = [[] for _ in range(1_000_000)]
collector.collect_promptly()
under_way, in_memory, most = collections.deque(maxlen=64), weakref.WeakSet(), 0
for _ in range(10_000):
    under_way.append(Request())
    in_memory.add(under_way[-1])
    most = max(most, len(in_memory))
print(most)
"""


def test_a_server_keeps_few_requests_that_have_ended():
    assert 64 < int(subprocess.check_output([sys.executable, "-c", SERVER])) < 400
