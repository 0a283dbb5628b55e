from tests.server.stand_in import Aligner, Engine


def stand_in_engine(monkeypatch, kind=Engine):
    """A local backend keeps its own model and synthesis, over the routes' stand-in. Returns the engines that start."""
    engines = []

    class Noted(kind):
        def __init__(self, model, launcher_or_setup):
            super().__init__()
            self.given = launcher_or_setup
            self.custom_sound = getattr(launcher_or_setup, "custom_sound", self.custom_sound)

        def start(self):
            engines.append(self)
            super().start()

    monkeypatch.setattr("vllm_omni_chatterbox.engines.omni.engine.OmniEngine", Noted)
    monkeypatch.setattr("vllm_omni_chatterbox.engines.embedded.engine.EmbeddedEngine", Noted)
    monkeypatch.setattr("vllm_omni_chatterbox.runtime.setup.Setup.load_whisper", lambda _: (None, Aligner()))
    return engines
