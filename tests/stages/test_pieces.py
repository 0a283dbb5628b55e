import os
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import chunk_files
from vllm_omni_chatterbox.engines.omni.connectors.pieces import Inbox, sender
from vllm_omni_chatterbox.engines.omni.connectors.polling import PacedPollingConnector
from vllm_omni_chatterbox.model.constants import END_OF_SPEECH
from vllm_omni_chatterbox.settings import Settings
from vllm_omni_chatterbox.stages import pieces
from vllm_omni_chatterbox.stages.pieces import Outbox

INFORMATION = {"seed": 7, "token_limit": 1000, "chunked": True}


def boxes(connector=None, **information):
    connector, request = connector or PacedPollingConnector({}), uuid.uuid4().hex
    (inbox := Inbox(connector, timeout=60)).expect("name", request)
    return Outbox(sender(connector, request), request, INFORMATION | information, Settings()), inbox, request


@pytest.mark.parametrize(
    ("information", "sizes"),
    [({}, [20, 50, 125, 200, 200]), ({"any_chunking": True}, [20] * 40), ({"chunked": False}, [])],
)
@given(st.lists(st.tuples(st.integers(1, 32), st.booleans()), min_size=1, max_size=18), st.booleans())
def test_every_token_arrives_once_in_pieces_that_do_not_depend_on_the_steps(information, sizes, steps, stops):
    (outbox, inbox, request), generated, arrived = boxes(**information, caller_warns=True), [], []
    for number, (count, fetches) in enumerate(steps, 1):
        generated += range(len(generated), len(generated) + count)
        outbox.send(generated + [END_OF_SPEECH] * (stops and number == len(steps)), ended=number == len(steps))
        arrived += inbox.fetch() if fetches or number == len(steps) else ()
    *full, last = (piece for _, piece in arrived)
    assert [token for _, piece in arrived for token in piece["tokens"]] == generated
    assert [(len(piece["tokens"]), piece["last"]) for piece in full] == [(size, False) for size in sizes[: len(full)]]
    assert last["last"] and last["seed"] == 7 and len(last["tokens"]) <= (sizes[len(full)] if sizes else 1000)
    assert not chunk_files(request)


def test_a_piece_tells_the_talkers_pace_without_the_wait_for_its_first_step(monkeypatch):
    outbox, inbox, _ = boxes(any_chunking=True)
    for now, count in [(5, 10), (5.2, 20), (5.3, 30), (5.9, 40)]:
        monkeypatch.setattr(pieces.time, "monotonic", lambda now=now: now)
        outbox.send([1] * count, ended=False)
    assert [piece["token_seconds"] for _, piece in inbox.fetch()] == pytest.approx([0.02, 0.03])


def test_any_of_vllm_omnis_connectors_will_do():
    outbox, inbox, _ = boxes(PacedPollingConnector.__base__({}))
    outbox.send([*range(25), END_OF_SPEECH], ended=True)
    assert [len(piece["tokens"]) for _, piece in inbox.fetch()] == [20, 5]


@pytest.mark.parametrize(("generated", "warns"), [([1, END_OF_SPEECH], False), ([1, 2], True)])
def test_the_log_tells_of_a_token_limit_that_no_caller_reports(generated, warns, caplog):
    outbox, inbox, _ = boxes()
    outbox.send(generated, ended=True)
    assert len(list(inbox.fetch())) == 1
    assert ("may be cut short" in caplog.text) == warns


def test_a_request_whose_next_piece_never_comes_fails_in_the_end(monkeypatch):
    _, inbox, _ = boxes()
    assert not list(inbox.fetch())
    later = pieces.time.monotonic() + 61
    monkeypatch.setattr(pieces.time, "monotonic", lambda: later)
    [(name, piece)] = inbox.fetch()
    assert (name, piece["last"], piece["fault"]) == ("name", True, "no tokens came from the talker for 60 s")
    assert not list(inbox.fetch())


def test_a_talker_that_ends_takes_its_unread_pieces_with_it():
    outbox, _, request = boxes(connector := PacedPollingConnector({}))
    outbox.send(range(30), ended=False)
    assert [os.stat(f"/dev/shm/{name}").st_mode & 0o777 for name in chunk_files(request)] == [0o600]
    connector.close()
    assert not chunk_files(request)
