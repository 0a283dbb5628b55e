"""How long the loop runs. tests/engines/omni/test_engine.py holds it to the oracle, and proves its check."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest
import torch

from vllm_omni_chatterbox.engines.omni.talker import loop_check
from vllm_omni_chatterbox.engines.omni.talker.runner import LOOP, SeveralTokensRunner
from vllm_omni_chatterbox.model import left_out


class Runner(SeveralTokensRunner):
    use_async_scheduling = False
    model_config = SimpleNamespace(max_model_len=999, stage_connector_config={})

    def __init__(self, made=(30,), next_logits=lambda tokens: tokens):
        self.input_batch = SimpleNamespace(req_output_token_ids=[[1] * count for count in made])
        self.model = SimpleNamespace(
            continuation=lambda *_: next_logits, draw_next=torch.clone, tokens_left=lambda _: 99
        )

    def sequence_lengths(self):
        return [50]

    def every_row_gave_a_token(self):
        return True

    def decode_passes(self, count):
        return None

    def step(self):
        return self.more_tokens(None, torch.ones(1, 1, dtype=torch.int)).shape[1]


@pytest.fixture(autouse=True)
def reasons(monkeypatch):
    monkeypatch.setattr(left_out, "REASONS", {})
    return left_out.REASONS


def test_when_a_pass_fails_the_tokens_before_it_stand_and_the_loop_is_left_out(reasons):
    runner = Runner(next_logits=Mock(side_effect=[torch.ones(1)] * 3 + [MemoryError("full")]))
    assert [runner.step() for _ in range(2)] == [4, 1]
    assert reasons == {LOOP: "MemoryError: full"}


@pytest.mark.parametrize("verdict", [0.0, ArithmeticError("they differ")])
def test_only_a_loop_that_fails_its_check_gives_way_to_overlapped_steps(verdict, reasons, monkeypatch):
    monkeypatch.setattr(loop_check, "check_loop", Mock(side_effect=[verdict]))
    runner, fails = Runner(), bool(verdict)
    runner.overlap_steps = Mock()
    loop_check.check_loop_or_overlap_steps(SimpleNamespace(model_runner=runner, model_config=runner.model_config))
    assert (runner.step(), runner.overlap_steps.called, LOOP in reasons) == (1 if fails else 10, fails, fails)


@pytest.mark.parametrize(
    ("made", "on_a_cpu"),
    [([3], 10), ([17], 3), ([20], 1), ([22], 2), ([40], 10), ([66], 4), ([71], 1), ([40, 193], 2), ([40, 395], 1)],
)
def test_on_a_cpu_a_step_stops_at_a_chunks_end_and_the_next_are_short(made, on_a_cpu):
    runner = Runner(made)
    assert runner.step() == 10
    runner.passes_are_queued = False
    assert runner.step() == on_a_cpu
