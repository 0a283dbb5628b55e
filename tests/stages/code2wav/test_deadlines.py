from tests.stages.code2wav.chunks import chosen, chunk, deliver
from vllm_omni_chatterbox.stages.code2wav.deadlines import MOST_PAUSED, Deadlines


def test_deadline_order():
    deadlines = Deadlines()
    deliver(deadlines, {"running dry": chunk(70, first=True), "far ahead": chunk(195, first=True)}, 0, 0)
    waiting = {
        "whole file": chunk(500, whole=True),
        "far ahead": chunk(200),
        "new": chunk(20),
        "running dry": chunk(125),
    }
    assert chosen(deadlines, waiting, 2) == ["running dry", "new", "far ahead", "whole file"]
    assert chosen(deadlines, waiting, 2, max_frames=50) == ["running dry"]
    assert chosen(deadlines, {"whole file": waiting["whole file"], "later": chunk(20)}, 23, 50) == ["whole file"]


def test_a_stream_that_has_broken_holds_nobody_back():
    deadlines = Deadlines()
    deliver(deadlines, {"slow": chunk(20, first=True)}, 0, 1)
    assert chosen(deadlines, {"new": chunk(20)}, 1.1) == []
    assert chosen(deadlines, {"new": chunk(20)}, 1.6) == ["new"]


def test_a_paused_batch_goes_on_whole_unless_something_is_more_urgent():
    deadlines = Deadlines()
    files = deadlines.choose({"a": chunk(100, whole=True), "b": chunk(100, whole=True)}, 9999, now=0)
    deadlines.ran(files, 0, 0.1, paused=True)
    assert chosen(deadlines, {"c": chunk(100, whole=True)}, 0.1) == ["a", "b"]
    assert chosen(deadlines, {"new": chunk(20)}, 0.1) == ["new"]
    deadlines.forget("a")
    assert chosen(deadlines, {}, 0.2) == ["b"]


def test_only_so_many_batches_are_paused():
    deadlines, begun = Deadlines(), []
    for tokens in range(900, 0, -100):  # each is more urgent than the one before
        batch = deadlines.choose({tokens: chunk(tokens, whole=True)}, 9999, now=0)
        deadlines.ran(batch, 0, 0, paused=True)
        begun += batch.chunks
    assert len(set(begun)) == MOST_PAUSED


def test_on_a_slow_machine_a_books_backlog_does_not_outrank_a_new_stream():
    deadlines, book = Deadlines(), {number: chunk(500, whole=True) for number in range(6)}
    deliver(deadlines, {"earlier": chunk(500, whole=True)}, -90, -30)
    for number in book:
        deadlines.expect(number, is_stream=False, is_later=True)
    assert chosen(deadlines, book, 0, max_frames=1) == [0]
    assert chosen(deadlines, book | {"new": chunk(20)}, 300, max_frames=1) == ["new"]
