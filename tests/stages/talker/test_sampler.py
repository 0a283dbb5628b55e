import pytest
import torch

from benchmarks.rehearsal.recorded_graph import capture
from tests.model.s3gen.rows import CPU, frozen, replaying
from vllm_omni_chatterbox.stages.talker.sampler import VOCABULARY, BatchSampler, checked_graphs


def requests(count):
    return [
        {"seed": n, "token_limit": 4 + n, "temperature": n % 3 / 2, "repetition_penalty": 1 + n % 2}
        | {"top_k": 5 * (n % 2), "min_p": n % 4 / 20, "top_p": 1 - n % 3 / 10}
        for n in range(count)
    ]


@pytest.mark.parametrize("penalty_last", [False, True])
@pytest.mark.parametrize("use_graphs", [False, True])
def test_draws_in_a_row_are_those_of_fresh_samplers_told_the_history(penalty_last, use_graphs):
    graphs = checked_graphs(6, CPU, replaying, penalty_last=penalty_last) if use_graphs else []
    assert [graph.rows for graph in graphs] == [1, 4, 6][: 3 * use_graphs]
    for rows in (6, 3, 5):  # each finds what the one before left in the graphs' buffers
        logits = 3 * torch.randn(rows, VOCABULARY, generator=torch.Generator().manual_seed(rows))
        sampler, history = BatchSampler(requests(rows), CPU, penalty_last=penalty_last, graphs=graphs), [[]] * rows
        for step in range(7):
            if step == 3:
                sampler.prepare_draws(3)  # the last is for a draw that never comes
            if step == 4:
                sampler.draw_next(logits)  # a draw that is not kept
            drawn = sampler.draw(logits, history) if step % 2 == 0 else sampler.draw_next(logits)
            fresh = BatchSampler(requests(rows), CPU, penalty_last=penalty_last).draw(logits, history)
            assert drawn.tolist() == fresh.tolist()
            history = [[*tokens, token] for tokens, token in zip(history, drawn.tolist(), strict=True)]


def test_a_graph_that_draws_other_tokens_is_reported_and_not_used(caplog):
    assert checked_graphs(4, CPU, frozen, penalty_last=False) == []
    assert "without graphs for the sampler" in caplog.text


@pytest.mark.parametrize("penalty_last", [False, True])
def test_sound_graphs_pass_their_check_at_a_gpus_size(penalty_last):
    assert [graph.rows for graph in checked_graphs(64, CPU, capture, penalty_last=penalty_last)] == [1, 4, 16, 64]
