import logging

import pytest

from tests.server.stand_in import standing_in


@pytest.fixture
def stand_in():
    with standing_in() as rig:
        yield rig


@pytest.fixture
def log(caplog):
    """Gives the lines that our loggers have written so far."""
    caplog.set_level(logging.INFO, "vllm_omni_chatterbox")
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("vllm_omni_chatterbox")]
