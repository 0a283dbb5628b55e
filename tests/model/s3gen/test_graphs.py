import gc
import inspect
import weakref
from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from tests.model.s3gen.rows import CPU, frozen, mixed_batch, replaying, utterance
from tests.support import assert_same_audio
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.model import left_out
from vllm_omni_chatterbox.model.graphs import cuda_capture
from vllm_omni_chatterbox.model.s3gen import renderer as renderer_module
from vllm_omni_chatterbox.model.s3gen import shapes
from vllm_omni_chatterbox.model.s3gen.batching import Batched
from vllm_omni_chatterbox.model.s3gen.watermark import Perth
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.code2wav.loading import load_renderer


@pytest.mark.parametrize("name", ["turbo", "original"])
def test_graphs_give_what_eager_gives_however_they_were_used_before(seeded, name, caplog):
    replays = []

    def counting(run):
        replay = replaying(run)
        return lambda: replays.append(1) or replay()

    eager, graphed = (load_renderer(Weights(locate(seeded(name))), Settings(flow_steps=3), CPU) for _ in range(2))
    assert graphed.use_graphs(counting, flow=[(1, 128), (4, 112)], vocoder=[(1, 64), (4, 48)]) == 5 * 2
    too_long = [lambda: [utterance(9, 40)]]
    for make in [mixed_batch, lambda: [utterance(5, 30)], lambda: [utterance(6, 18)], mixed_batch, *too_long]:
        replays.clear()
        for ours, expected in zip(graphed.render(make()), eager.render(make()), strict=True):
            assert_same_audio(ours, expected, 1e-3)
        assert bool(replays) == (make not in too_long)
    assert not caplog.records


def test_what_an_earlier_batch_left_in_a_graph_reaches_no_row():
    batched = Batched("summer", lambda lengths, x: x + x.sum(1, keepdim=True), CPU)
    batched.add_graphs([(2, 8)], lambda length: (torch.randn(length),), replaying)
    batched([(torch.full((8,), torch.nan),)] * 2)
    assert batched([(torch.ones(3),)]).tolist() == [[4] * 3 + [3] * 5]


def test_a_batch_that_goes_on_after_others_has_its_own_lengths_and_first_input_again():
    batched = Batched("adder", lambda lengths, first, second: first + second + lengths[:, None], CPU)
    batched.add_graphs([(1, 4)], lambda length: (100 * torch.randn(length), 100 * torch.randn(length)), replaying)
    one, other = (batched.given([length], torch.full((1, length), 10.0 * length)) for length in (2, 3))
    for between in (lambda: None, lambda: other(torch.ones(1, 3)), lambda: batched([(torch.ones(4),) * 2])):
        between()
        assert one(torch.ones(1, 2))[:, :2].tolist() == [[23, 23]]


def test_a_call_that_leaves_out_an_input_does_not_run_on_the_last_ones():
    batched = Batched("adder", lambda lengths, first, second: first + second, CPU)
    batched.add_graphs([(1, 4)], lambda length: (torch.randn(length), torch.randn(length)), replaying)
    for call in (lambda: batched([(torch.ones(4),)]), batched.given([4], torch.ones(1, 4))):
        with pytest.raises(ValueError, match="shorter"):
            call()


def failing(run):
    raise RuntimeError("out of memory")


@pytest.mark.parametrize("bad", [failing, frozen])
@pytest.mark.parametrize("others", [[], [(1, 4)]])
def test_a_bad_graph_is_reported_and_only_the_others_are_used(bad, others, caplog):
    batched, captures = Batched("doubler", lambda lengths, x: 2 * x, CPU), iter([bad, replaying])
    batched.add_graphs([*others, (2, 8)], lambda length: (torch.randn(length),), lambda run: next(captures)(run))
    assert "without graphs for the doubler" in caplog.text
    assert list(batched.shapes) == others
    assert batched([(torch.ones(3),)])[:, :3].tolist() == [[2, 2, 2]]


@pytest.mark.parametrize("stale", [0, 1, 2])
def test_a_graph_that_keeps_any_one_input_as_it_was_captured_is_not_used(stale):
    captured = []

    def network(*inputs):
        lengths, x, constant = (captured[0] if slot == stale and captured else each for slot, each in enumerate(inputs))
        network.last = inputs[stale].clone()
        return x + constant + lengths[:, None] / 600

    def capture(run):
        replay = replaying(run)
        captured.append(network.last)
        return replay

    batched = Batched("adder", network, CPU)
    batched.add_graphs([(2, 600)], lambda length: (torch.rand(length), torch.ones(1)), capture)
    assert not batched.shapes
    assert "differs from eager" in left_out.REASONS["graphs for the adder"]


def test_after_a_failed_capture_the_pool_is_new_and_the_old_ones_graphs_all_live(monkeypatch):
    pools, graphs = [], []

    def graph(made, pool, stream, capture_error_mode):
        pools.append((pool, stream))
        graphs.append(weakref.ref(made))
        return nullcontext()

    stand_ins = {"graph": graph, "stream": nullcontext, "graph_pool_handle": object}
    for name, stand_in in (stand_ins | dict.fromkeys(["CUDAGraph", "Stream", "current_stream"], Mock)).items():
        monkeypatch.setattr(torch.cuda, name, stand_in)
    capture, outcomes = cuda_capture(), iter([1, 1, 1, 0, 1, 1])  # a warm-up, then a capture, three times

    def run():
        if not next(outcomes):
            raise torch.OutOfMemoryError
        return 1

    first = capture(run)
    with pytest.raises(torch.OutOfMemoryError):
        capture(run)
    third = capture(run)
    gc.collect()
    assert pools[0] == pools[1] and not set(pools[1]) & set(pools[2])
    assert first() == third() == 1
    assert [each().replay.call_count for each in graphs] == [1, 0, 1]


class PlainCopies(TorchDispatchMode):
    """Fails a copy from the host that does not go through `upload`."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **kwargs or {})
        source = {"_to_copy": args[:1], "to": args[:1], "copy_": args[1:2]}.get(operation.__name__.split(".")[0])
        if source and source[0].is_cpu and source[0].numel() and result.is_meta:
            assert "upload" in [frame.function for frame in inspect.stack(0)]
        return result


def test_nothing_waits_for_the_device_before_the_samples_are_fetched(weights, monkeypatch):
    """The meta device has no values, so reading one fails."""
    device, flow, fetches = torch.device("meta"), weights.flow(), []
    flow.schedule = [(biases.to(device), duration) for biases, duration in flow.schedule]
    renderer = renderer_module.Renderer(flow, weights.hift(), Perth(), device)
    monkeypatch.setattr(
        renderer_module, "_to_host", lambda audio: fetches.append(1) or [torch.zeros(len(row)) for row in audio]
    )
    with PlainCopies():
        results = renderer.render(mixed_batch())
    assert [result for result in results if isinstance(result, Exception)] == []
    assert fetches == [1]


@given(st.lists(st.integers(1, 3000), max_size=70), st.integers(1, 20_000), st.booleans())
def test_groups_hold_every_row_once_and_fit_a_graph_or_the_budget(lengths, budget, graphs):
    available = shapes.flow_shapes(budget) if graphs else []
    groups = shapes.plan_groups(dict(enumerate(lengths)), available, shapes.FLOW_OVERHEAD, budget)
    assert sorted(index for group in groups for index in group) == list(range(len(lengths)))
    for group in groups:
        rows, longest = len(group), max(lengths[index] for index in group)
        assert rows == 1 or rows * longest <= budget
        assert shapes.smallest_fit(available, rows, longest) if graphs and longest <= 2560 else rows <= 8


@pytest.mark.parametrize(
    ("lengths", "sizes"),
    [([540] * 32, [32]), ([540] * 33, [1, 32]), ([540] * 7, [7]), ([354, 540], [2]), ([354] * 16 + [2000], [1, 16])],
)
def test_groups_are_the_cheapest(lengths, sizes):
    groups = shapes.plan_groups(dict(enumerate(lengths)), shapes.flow_shapes(32 * 576), shapes.FLOW_OVERHEAD, 1)
    assert sorted(map(len, groups)) == sizes
