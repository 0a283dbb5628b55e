from dataclasses import replace

from tests.server.stand_in import synthesizer
from vllm_omni_chatterbox.api.local import LocalBackend


def stand_in_engine(monkeypatch):
    """A local backend keeps its own model and synthesis, over the routes' stand-in. Returns the engines that start."""
    engines = []

    def start(backend):
        started = replace(synthesizer(), model=backend.model)
        engines.append(started.engine)
        return started, lambda: None

    monkeypatch.setattr(LocalBackend, "_start", start)
    return engines
