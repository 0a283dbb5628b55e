import numpy as np
import pytest

from tests.support import tone
from vllm_omni_chatterbox.book.draft import Draft
from vllm_omni_chatterbox.synthesis.result import Cue


@pytest.fixture
def folder(tmp_path):
    draft = Draft(tmp_path / "book.partial", "request", seed=5)
    for text in ("One.", "Two."):
        draft.append([tone(1)], [Cue(text, 0.25, 1)])
    draft.close(keep=True)
    return draft.folder


def test_a_kill_in_mid_write_loses_only_that_passage(folder):
    for name, torn in (("audio.pcm", b"\1\2\3"), ("journal.jsonl", b'{"bytes": 9')):
        with (folder / name).open("ab") as file:
            file.write(torn)
    draft = Draft(folder, "request", seed=6)
    draft.append([tone(1)], [Cue("Three.", 0.25, 1)])
    assert (draft.seed, draft.passages) == (5, 3)
    for index, text in enumerate(("One.", "Two.", "Three.")):
        samples, cues = draft.read(index)
        assert cues == [Cue(text, 0.25, 1)]
        np.testing.assert_allclose(samples, tone(1), atol=1e-4)


def test_another_requests_draft_is_neither_used_nor_lost(folder):
    with pytest.raises(ValueError, match="unfinished run"):
        Draft(folder, "another request", seed=5)
    assert Draft(folder, "request", seed=5).passages == 2


def test_two_runs_cannot_share_a_draft(folder):
    first = Draft(folder, "request", seed=5)
    with pytest.raises(ValueError, match="another run"):
        Draft(folder, "request", seed=5)
    first.close(keep=False)
    assert not folder.exists()
