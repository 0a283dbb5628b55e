"""What several test modules share."""

import base64
import json
import subprocess
import time
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
import torch

from benchmarks.harness import command, metric
from benchmarks.workload import SENTENCES, synthetic_clip
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.model.speaker.features import log_mel

__all__ = ["SENTENCES", "metric", "synthetic_clip"]

RATE = 24_000
KEY = "test-key"
SPEECH = "/v1/audio/speech"
QUICK_START = {"PYTHONPATH": str(Path(__file__).with_name("startup"))}


def shared(name):
    path = Path(__file__).parents[2] / "shared" / name
    if not path.exists():
        pytest.skip(f"{name} is not distributed with the project, and is not in ../shared")
    return path


def client(server, key=KEY):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(base_url=server.url, headers=headers, timeout=300, trust_env=False)


def speak(http, text, **fields):
    response = http.post(SPEECH, json={"input": text, "seed": 0, "response_format": "pcm", **fields})
    assert response.status_code == 200, response.text
    return from_pcm(response.content)


def events(http, text, **fields):
    body = {"input": text, "seed": 0, "response_format": "pcm", "stream_format": "sse", **fields}
    response = http.post(SPEECH, json=body).raise_for_status()
    return [json.loads(line.removeprefix("data: ")) for line in response.text.split("\n\n") if line]


def data_url(data):
    return "data:audio/wav;base64," + base64.b64encode(data).decode()


def cli(*arguments, **options):
    words = [command("chatterbox-omni"), *map(str, arguments)]
    result = subprocess.run(words, capture_output=True, timeout=500, **{"input": b""} | options)
    result.stderr = result.stderr.decode()
    return result


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == "zombie"
    except psutil.NoSuchProcess:  # it went between the two questions
        return True


def chunk_files(request_prefix="speech"):
    return {path.name for path in Path("/dev/shm").iterdir() if request_prefix in path.name}


def mel_distance(first, second):
    assert len(first) == len(second)
    return float((log_mel(torch.as_tensor(first)) - log_mel(torch.as_tensor(second))).abs().mean())


def tone(seconds, hertz=220, rate=RATE):
    return (0.4 * np.sin(2 * np.pi * hertz * np.arange(int(seconds * rate)) / rate)).astype(np.float32)


def strongest_hertz(samples):
    return np.abs(np.fft.rfft(samples)).argmax() * RATE / len(samples)


def oracle_audio(oracle, tokens, seed, variant=None):
    """Resemble's samples for `tokens`, faded in and without the watermark."""
    added = [4299] * (variant.added_silence_tokens if variant else 0)
    samples = oracle.vocode(oracle.mel(tokens + added, seed), seed)[0].clone()
    samples[:960] *= oracle.model.s3gen.trim_fade
    return samples[:-960] if variant and variant.drops_last_token else samples


def watermarked(samples):
    from vllm_omni_chatterbox.checkpoint.watermark import load_watermark

    return load_watermark()(None, samples[None])[0]


def assert_same_audio(ours, theirs, tolerance=0.02):
    """Loose, because a pitch error of one in a million adds up in the phase."""
    ours, theirs = torch.as_tensor(ours), torch.as_tensor(theirs)
    assert ours.shape == theirs.shape
    assert (ours - theirs).norm() <= tolerance * theirs.norm()
