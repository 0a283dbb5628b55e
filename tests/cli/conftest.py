import logging

import numpy as np
import pytest

from benchmarks.stand_in import StandIn
from tests.cli.spoken import HUM, SAMPLES_A_LETTER
from vllm_omni_chatterbox.cli import say as say_command
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.cli.parser import build_parser


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A stand-in, whose hum follows from each request."""

    def speak(body):
        server.requests.append(body)
        level = {"ada": 0.1}.get(body.get("voice"), 1)
        return level * np.resize(
            np.roll(HUM, body.get("seed", 0) % len(HUM)), len(body["input"].strip()) * SAMPLES_A_LETTER
        )

    monkeypatch.chdir(tmp_path)
    with StandIn(speak, voices={"ada": (None, b"clip"), "Kurt": ("de", b"clip")}).serving() as server:
        server.requests = []
        yield server


@pytest.fixture
def say(server, caplog):
    """Returns the requests that it made, in the order of their texts."""
    caplog.set_level(logging.INFO, "vllm_omni_chatterbox")

    def say(*arguments, status=0):
        server.requests.clear()
        assert (
            say_command.run(build_parser().parse_args(["say", "--server", server.url, *map(str, arguments)])) == status
        )
        return sorted(server.requests, key=lambda body: body["input"])

    return say


@pytest.fixture
def dry_run(say, monkeypatch):
    def dry_run(*arguments):
        monkeypatch.setattr(terminal, "show", (shown := []).append)
        assert say("--dry-run", *arguments) == []
        return shown[0].splitlines()

    return dry_run
