from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st
from vllm import SamplingParams
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request

from vllm_omni_chatterbox.engines.omni.talker.scheduler import TalkerScheduler


@given(st.lists(st.integers(0, 7), min_size=1, max_size=10), st.integers(1, 12), st.integers(4, 16))
@example([5, 1, 5], 12, 16)
def test_a_steps_tokens_end_a_request_just_where_vllm_would(tokens, max_tokens, max_model_len):
    ours, theirs = (
        Request("r", [1, 2, 3], SamplingParams(max_tokens=max_tokens, stop_token_ids=[1]), None) for _ in range(2)
    )
    scheduler = object.__new__(TalkerScheduler)
    scheduler.max_model_len, scheduler._reported = max_model_len, {}
    scheduler._outboxes = {"r": SimpleNamespace(send=lambda *_, **__: None)}
    expected = Scheduler._update_request_with_output(scheduler, theirs, list(tokens))
    assert (scheduler.take_tokens(ours, list(tokens)), ours.status) == (expected, theirs.status)
