import pytest

from benchmarks.rehearsal.card import Card
from tests.stages.code2wav.chunks import chosen, chunk, deliver
from tests.stages.code2wav.simulation import simulate
from vllm_omni_chatterbox.stages.code2wav.deadlines import Deadlines
from vllm_omni_chatterbox.stages.code2wav.reservations import Reservations

SHORT, MIXED = (100, 100), (30, 500)  # tokens in a stream


def after_a_batch_of(seconds):
    reservations = Reservations()
    deliver(reservations, {"earlier": chunk(100, whole=True)}, -100, seconds - 100)
    reservations.forget("earlier")
    return reservations


@pytest.mark.parametrize("adaptive", [True, False])
@pytest.mark.parametrize("lengths", [SHORT, MIXED])
@pytest.mark.parametrize(("guided", "slowness", "clients"), [(False, 5, 64), (True, 1, 64), (True, 2, 32)])
def test_under_overload_running_streams_never_break(guided, slowness, clients, lengths, adaptive):
    load = {"clients": clients, "lengths": lengths, "adaptive": adaptive, "seed": 7, "requests": 2}
    outcome = simulate(Reservations(), Card(guided, slowness), **load)
    assert len(outcome.gaps) == 1 + 2 * clients
    assert max(outcome.gaps) <= 0.1
    assert outcome.busy >= 0.9 * outcome.wall


def test_a_card_that_keeps_up_loses_no_throughput():
    def wall(order):
        load = {"clients": 64, "lengths": SHORT, "adaptive": True}
        return sum(simulate(order(), Card(False, 1), **load, seed=seed).wall for seed in range(6))

    assert wall(Reservations) <= 1.03 * wall(Deadlines)


def test_only_as_many_streams_begin_as_can_be_given_their_second_chunks():
    waiting = {number: chunk(20, first=True) for number in range(16)}
    counts = [len(chosen(after_a_batch_of(seconds), waiting, 0)) for seconds in (0.01, 0.1, 10)]
    assert counts[0] == 16
    assert 1 < counts[1] < 16
    assert counts[2] == 1  # even a card that can keep no stream whole must speak


def test_time_is_kept_for_a_later_segment_that_the_talker_has_not_finished():
    reservations, new = after_a_batch_of(0.2), {"new": chunk(100, whole=True)}
    reservations.needed_at("later", 0.5)
    assert chosen(reservations, new, 0) == []
    assert chosen(reservations, new | {"later": chunk(100, whole=True)}, 0.1) == ["later"]
    reservations.forget("later")
    assert chosen(reservations, new, 0.1) == ["new"]


def test_small_work_does_not_overtake_a_long_file_for_ever():
    reservations = after_a_batch_of(0.2)
    reservations.needed_at("playing", 21)
    assert chosen(reservations, {"long": chunk(250, whole=True)}, 0) == ["long"]
    assert chosen(reservations, {"long": chunk(250, whole=True), "short": chunk(1, whole=True)}, 20.27) == []
    assert chosen(reservations, {"short": chunk(1, whole=True)}, 20.27) == ["short"]
