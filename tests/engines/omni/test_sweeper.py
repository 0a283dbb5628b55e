import threading

from tests.support import eventually
from vllm_omni_chatterbox.engines.omni.code2wav import sweeper


def test_one_thread_removes_the_chunks_of_all_aborted_requests_and_no_others(tmp_path, monkeypatch):
    monkeypatch.setattr(sweeper, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(sweeper, "DELAY_SECONDS", 0.2)
    for number in range(51):
        (tmp_path / f"speech-{number}_0_3").touch()
    before, sweeping = set(threading.enumerate()), sweeper.Sweeper(lambda name: (tmp_path / name).unlink())
    for number in range(50):
        sweeping.add(f"speech-{number}")
    assert len(set(threading.enumerate()) - before) == 1
    eventually(lambda: [path.name for path in tmp_path.iterdir()] == ["speech-50_0_3"])
