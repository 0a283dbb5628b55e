import time
from types import SimpleNamespace

import pytest

from vllm_omni_chatterbox.engines.omni.code2wav.scheduler import waited


@pytest.mark.parametrize(("ago", "expected"), [(0.7, 0.7), (3600, 2), (-3600, 0)])
def test_a_request_has_waited_since_it_was_sent_but_by_another_clock_no_longer_than_the_last_step(ago, expected):
    assert waited(SimpleNamespace(arrival_time=time.time() - ago), step_seconds=2) == pytest.approx(expected, abs=0.2)
