"""The loop's check of itself. tests/stages/test_engine.py holds the loop to the oracle."""

from types import SimpleNamespace

import pytest
import torch

from vllm_omni_chatterbox.host.talker_runner import SeveralTokensRunner


class Runner(SeveralTokensRunner):
    """Its requests are of one length, from which alone their logits follow."""

    use_async_scheduling = False
    model_config = SimpleNamespace(max_model_len=999, stage_connector_config={})

    def __init__(self, slip):
        super().__init__()
        self.length, self._slip = 50, slip
        self.input_batch = SimpleNamespace(req_ids=["a"], req_output_token_ids=[[1] * 30])
        self.model = SimpleNamespace(
            continuation=self._passes, draw_next=lambda x: x.argmax(-1), tokens_left=lambda _: 99
        )

    def sequence_lengths(self):
        return [self.length] * len(self.input_batch.req_ids)

    def every_row_gave_a_token(self):
        return True

    def decode_passes(self):
        return (1, False), None

    def step(self):
        self.length += 1
        return self.more_tokens(self._logits(self.length), self._logits(0)[:, :1].int()).shape[1]

    def _logits(self, length):
        row = torch.randn(100, generator=torch.Generator().manual_seed(length))
        return row.expand(len(self.input_batch.req_ids), -1)

    def _passes(self, *_):
        return lambda tokens: self._logits(self.length + 1 + self._slip())


def test_it_is_used_once_it_has_agreed_with_an_ordinary_step():
    runner = Runner(slip=lambda: 0)
    assert [runner.step() for _ in range(3)] == [1, 10, 10]


@pytest.mark.parametrize(("slip", "cause"), [(lambda: 1, "logits differ"), (lambda: 1 / 0, "ZeroDivisionError")])
def test_a_loop_that_is_wrong_or_fails_gives_no_token_and_is_reported(slip, cause, caplog):
    runner = Runner(slip)
    assert [runner.step() for _ in range(3)] == [1, 1, 1]
    assert caplog.text.count("one token a step") == 1
    assert cause in caplog.text


def test_a_step_of_another_batch_is_no_judge(caplog):
    slips = iter([1, *[0] * 20])  # stands for the rounding of other kernels
    runner = Runner(lambda: next(slips))
    assert runner.step() == 1
    runner.input_batch.req_ids = ["a", "new"]
    assert [runner.step() for _ in range(2)] == [1, 10]
    assert not caplog.records


@pytest.mark.parametrize(
    ("made", "on_a_cpu"),
    [([3], 10), ([17], 3), ([20], 1), ([22], 2), ([40], 10), ([66], 4), ([71], 1), ([40, 193], 2), ([40, 395], 1)],
)
def test_on_a_cpu_a_step_stops_at_a_chunks_end_and_the_next_are_short(made, on_a_cpu):
    runner = Runner(slip=lambda: 0)
    runner.input_batch.req_ids = list(range(len(made)))
    runner.step()
    runner.input_batch.req_output_token_ids = [[1] * count for count in made]
    assert runner.step() == 10
    runner.passes_are_queued = False
    assert runner.step() == on_a_cpu
