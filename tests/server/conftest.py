import logging
from types import SimpleNamespace

import pytest

from benchmarks.harness import free_port
from tests.server.stand_in import standing_in
from vllm_omni_chatterbox.cli import serve
from vllm_omni_chatterbox.cli.parser import parse_arguments


@pytest.fixture
def stand_in():
    with standing_in() as rig:
        yield rig


@pytest.fixture
def log(caplog):
    """Gives the lines that our loggers have written so far."""
    caplog.set_level(logging.INFO, "vllm_omni_chatterbox")
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("vllm_omni_chatterbox")]


@pytest.fixture
def start(monkeypatch):
    """Runs `serve` up to the opening of its models, and gives what it would go on with."""
    given = SimpleNamespace()

    def run(*flags):
        serve.run(parse_arguments(["serve", "--port", str(free_port()), *map(str, flags)]))
        return given

    def note(args, config, address, models, lexicon):
        vars(given).update(args=args, config=config, address=address, models=models)

    monkeypatch.setattr(serve, "_serve", note)
    return run
