"""Brings up an engine for the Python API."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from vllm_omni_chatterbox.checkpoint.locate import ModelName
from vllm_omni_chatterbox.host import launch
from vllm_omni_chatterbox.host.client import OmniEngine
from vllm_omni_chatterbox.quality.verifier import load_verifier
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.settings import with_preset
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.voices.store import StrPath


@dataclass(frozen=True)
class Setup:
    """The keyword arguments of `Chatterbox`. docs/python.md describes them."""

    model: ModelName
    variant: str | None = None
    base: ModelName | None = None
    voices_dir: StrPath | None = None
    preset: str = "exact"
    settings: Mapping[str, Any] = field(default_factory=dict)
    stage_config: StrPath | None = None
    recognizer: str | None = None
    verify_tries: int = 3
    verbose: bool = False

    def start(self, model: LoadedModel | None = None) -> tuple[Synthesizer, Callable[[], None]]:
        """The synthesizer, and the call that stops its engine."""
        launch.prepare_environment(verbose=self.verbose)
        settings = with_preset(self.preset, self.settings)
        model = model or LoadedModel(self.model, self.variant, self.base, self.voices_dir)
        verifier = load_verifier(self.recognizer, self.verify_tries)
        omni = launch.start_engine(model.folder, launch.stage_config(self.stage_config, settings))
        engine = OmniEngine(omni, model.ending)
        return Synthesizer(model, engine, engine.slots, verifier), omni.shutdown
