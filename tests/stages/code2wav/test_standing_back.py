import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.stages.code2wav.chunks import chosen, chunk, deliver
from vllm_omni_chatterbox.stages.code2wav.standing_back import MOST_BROKEN, StandingBack


@pytest.mark.parametrize(
    ("is_stream", "now", "going_on"),
    [
        (True, 0.2, ["running dry"]),
        (False, 0.2, ["running dry", "broken", "first file"]),
        (True, 0.9, ["running dry", "broken", "first file", "later file"]),
    ],
)
def test_what_can_wait_stands_back_until_a_new_requests_first_audio_is_out(is_stream, now, going_on):
    deadlines = StandingBack()
    deliver(deadlines, {"broken": chunk(20)}, -5, -5)
    deliver(deadlines, {"running dry": chunk(25), "far ahead": chunk(200)}, 0, 0)
    deadlines.expect("later file", is_stream=False, is_later=True)
    waiting = {"running dry": chunk(20), "far ahead": chunk(20), "broken": chunk(20)}
    waiting |= {"first file": chunk(10, whole=True), "later file": chunk(10, whole=True)}
    assert len(chosen(deadlines, waiting, 0)) == 5
    deadlines.expect("new", is_stream=is_stream, is_later=False)
    assert chosen(deadlines, waiting, now) == going_on
    deliver(deadlines, {"new": chunk(200)}, now, now)
    deadlines.forget("new")
    assert len(chosen(deadlines, waiting, now)) == 5


def test_a_stream_of_one_chunk_does_not_wait_for_itself():
    deadlines = StandingBack()
    deadlines.expect("brief", is_stream=True, is_later=False)
    assert chosen(deadlines, {"brief": chunk(15, whole=True)}, 0) == ["brief"]


def test_a_file_stands_back_while_the_talker_owes_a_stream_its_next_chunk():
    deadlines, file = StandingBack(), {"file": chunk(400, whole=True)}
    deliver(deadlines, {"playing": chunk(200)}, 0, 0)
    assert chosen(deadlines, file, 1) == []
    assert chosen(deadlines, file | {"playing": chunk(200)}, 2) == ["playing"]
    deadlines.forget("playing")
    assert chosen(deadlines, file, 3) == ["file"]


def test_a_stream_that_is_gap_free_goes_before_a_broken_one_and_not_in_one_batch_with_it():
    deadlines = StandingBack()
    deliver(deadlines, {"broken": chunk(20)}, -5, -5)
    deliver(deadlines, {"gap-free": chunk(20)}, 0, 0)
    assert chosen(deadlines, {"broken": chunk(200), "gap-free": chunk(50)}, 0.1) == ["gap-free"]


@pytest.mark.parametrize(("broken", "first"), [(MOST_BROKEN, "new"), (MOST_BROKEN + 1, 0)])
def test_once_many_streams_have_broken_a_new_one_waits(broken, first):
    deadlines, streams = StandingBack(), dict.fromkeys(range(broken), chunk(50))
    deliver(deadlines, streams, 0, 0)
    deadlines.expect("new", is_stream=True, is_later=False)
    assert chosen(deadlines, streams | {"new": chunk(20)}, 5)[0] == first


@given(st.lists(st.tuples(st.integers(1, 500), st.booleans(), st.booleans()), min_size=1, max_size=12), st.randoms())
def test_every_chunk_is_delivered_once_though_a_new_stream_is_always_on_its_way(requests, chance):
    deadlines, now, delivered = StandingBack(), 0.0, []
    deadlines.expect("never comes", is_stream=True, is_later=False)
    coming, arrived = list(enumerate(requests)), {}
    while len(delivered) < len(requests):
        assert now < 600
        if coming:
            number, (tokens, whole, is_later) = coming.pop()
            deadlines.expect(number, is_stream=not whole, is_later=is_later)
            arrived[number] = chunk(tokens, whole=whole)
        batch = deadlines.choose(arrived, 1536, now)
        arrived = {number: each for number, each in arrived.items() if number not in batch.chunks}
        paused = bool(batch.chunks) and batch.spent < 2 and chance.random() < 0.7
        deadlines.ran(batch, now, now := now + 0.5, paused=paused)
        for number in [] if paused else list(batch.chunks):
            delivered.append(number)
            deadlines.forget(number)
    assert sorted(delivered) == list(range(len(requests)))
