import uuid

import pytest

from vllm_omni_chatterbox.host import polling


@pytest.mark.parametrize(
    ("kind", "streams", "rest"),
    [("Paced", 1, 0.0001), ("Paced", 64, 0.0064), ("Paced", 1000, 0.02), ("Slow", 1, 0.02)],
)
def test_it_rests_once_between_rounds_and_still_gets_the_chunk(kind, streams, rest, monkeypatch):
    rests, keys = [], [uuid.uuid4().hex for _ in range(streams)]
    monkeypatch.setattr(polling.time, "sleep", rests.append)
    connector = getattr(polling, f"{kind}PollingConnector")({})
    assert [connector.get("0", "1", key) for key in keys] == [None] * streams
    assert rests == []
    connector.put("0", "1", keys[-1], {"tokens": [7]})
    assert [connector.get("0", "1", key) for key in keys][-1][0] == {"tokens": [7]}
    assert rests == [pytest.approx(rest)]
