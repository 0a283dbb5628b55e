"""The GPU's way for new voices, with the CPU as its device."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from tests.support import eventually, synthetic_clip
from vllm_omni_chatterbox import InvalidRequest
from vllm_omni_chatterbox.checkpoint.locate import locate
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.voices.encoder import ClipEncoder
from vllm_omni_chatterbox.voices.library import VoiceLibrary
from vllm_omni_chatterbox.voices.store import VoiceStore

CLIPS = [synthetic_clip(seconds, seed) for seed, seconds in enumerate((1.5, 2, 3.37, 2))]


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def new_library(seeded, tmp_path):
    checkpoint = locate(seeded("original"))
    return lambda: VoiceLibrary(checkpoint, Weights(checkpoint), VoiceStore(tmp_path))


def on_the_gpu(monkeypatch, change):
    """`change` takes the batch's results, in the GPU's thread alone."""
    encode = ClipEncoder.encode

    def changed(self, clips):
        encoded = encode(self, clips)
        return change(encoded) if threading.current_thread().name.startswith("gpu") else encoded

    monkeypatch.setattr(ClipEncoder, "encode", changed)


def assert_same_voice(ours, plain):
    parts = [(each.speaker, each.talker_tokens, each.flow.tokens, each.flow.xvector) for each in (ours, plain)]
    torch.testing.assert_close(*parts, atol=1e-4, rtol=1e-4)


def test_voices_that_arrive_together_share_a_batch_and_a_bad_clip_fails_alone(new_library, monkeypatch):
    library, plain, batches = new_library(), new_library(), []
    assert library.use_gpu("cpu")
    on_the_gpu(monkeypatch, lambda encoded: batches.append(len(encoded)) or encoded)
    gpu, all_wait = library._builder._gpu, threading.Event()
    gpu._thread.submit(all_wait.wait, 30)
    with ThreadPoolExecutor(5) as pool:
        bad, *found = [pool.submit(library.find, clip) for clip in (b"no audio", *CLIPS)]
        eventually(lambda: gpu._waiting.qsize() == len(CLIPS))
        all_wait.set()
    assert batches == [len(CLIPS)]
    assert isinstance(bad.exception(), InvalidRequest)
    for clip, speaker in zip(CLIPS, found, strict=True):
        assert_same_voice(speaker.result().voice, plain.find(clip).voice)
    assert torch.backends.cudnn.enabled


def full(encoded):
    raise torch.OutOfMemoryError("CUDA out of memory")


def test_a_full_card_fails_no_request(new_library, monkeypatch, caplog):
    library = new_library()
    assert library.use_gpu("cpu")
    with monkeypatch.context() as patch:
        on_the_gpu(patch, full)
        assert_same_voice(library.find(CLIPS[0]).voice, new_library().find(CLIPS[0]).voice)
    library.find(CLIPS[1])
    assert ["on the CPU" in line and "out of memory" in line for line in caplog.messages] == [True]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (full, "out of memory"),
        (lambda encoded: [each._replace(flow_tokens=each.flow_tokens.flip(0)) for each in encoded], "flow_tokens"),
        (lambda encoded: [each._replace(xvector=1.1 * each.xvector) for each in encoded], "xvector"),
    ],
)
def test_a_gpu_that_fails_its_check_is_reported_and_not_used(new_library, monkeypatch, caplog, change, cause):
    library = new_library()
    on_the_gpu(monkeypatch, change)
    assert not library.use_gpu("cpu")
    assert_same_voice(library.find(CLIPS[0]).voice, new_library().find(CLIPS[0]).voice)
    assert [cause in line for line in caplog.messages] == [True]
