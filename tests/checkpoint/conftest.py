from contextlib import ExitStack

import pytest
from huggingface_hub import constants

from tests.checkpoint.layouts import copy_of
from tests.hub import hub, silent_hub


@pytest.fixture(autouse=True)
def no_hub(monkeypatch, tmp_path_factory):
    """The client reads its variables on import, so these tests set what it made of them."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path_factory.mktemp("hub")))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def serve(no_hub, monkeypatch):
    """Starts a hub for this process, and returns the list of the paths that it is asked for. None is silent."""

    def start(repositories, **options):
        cache = constants.HF_HUB_CACHE
        server = silent_hub(cache) if repositories is None else hub(repositories, cache, **options)
        variables, asked = servers.enter_context(server)
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, variables["HF_ENDPOINT"])
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", variables["HF_ENDPOINT"])
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        return asked

    with ExitStack() as servers:
        yield start


@pytest.fixture(scope="session")
def resemble_repository(seeded, tmp_path_factory):
    """Like the published one, it holds four talkers."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("multilingual-v1", "multilingual-v3", "multilingual", "original"):
        copy_of(seeded(name), folder)
    return folder
