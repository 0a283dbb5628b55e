from hypothesis import given
from hypothesis import strategies as st

from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages.talker.chunk_sizes import ChunkSizes


def sizes(total, tokens_per_second, *, adaptive, load=0.0, **settings):
    """The chunks of a stream whose tokens come at this pace, but for its last."""
    plan, cuts = ChunkSizes(Settings(**settings), adaptive), [0]
    for count in range(1, total):
        if plan.is_due(count, count / tokens_per_second, load):
            plan.cut(count, count / tokens_per_second)
            cuts.append(count)
    return [end - start for start, end in zip(cuts, cuts[1:], strict=False)]


@given(st.floats(1, 2000), st.floats(0, 1))
def test_fixed_sizes_depend_on_nothing_else(pace, load):
    assert sizes(600, pace, adaptive=False, load=load) == [20, 50, 125, 200, 200]


def test_a_stream_far_ahead_of_its_listener_takes_fewer_chunks():
    assert sizes(100, 1000, adaptive=True) == [20]
    assert sizes(600, 1000, adaptive=True) == [20, 200, 200]


def test_a_busy_talker_cuts_sooner():
    assert sizes(300, 200, adaptive=True, load=1)[1] < sizes(300, 200, adaptive=True, load=0)[1]


def test_a_stream_that_is_late_anyway_keeps_the_fixed_sizes():
    assert sizes(600, 10, adaptive=True) == [20, 50, 125, 200, 200]


@given(st.floats(45, 2000), st.floats(0, 1))
def test_a_talker_that_can_keep_up_never_lets_its_listener_run_dry(pace, load):
    chunks = sizes(1000, pace, adaptive=True, load=load)
    for index in range(1, len(chunks)):
        played = sum(chunks[1 : index + 1]) / pace
        assert played < (sum(chunks[:index]) - Settings().held_back_tokens) / 25
    assert 20 <= min(chunks) <= max(chunks) <= 200
