"""Brings up an engine for the Python API."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.checkpoint.locate import ModelName
from vllm_omni_chatterbox.errors import blame
from vllm_omni_chatterbox.host import launch
from vllm_omni_chatterbox.host.client import OmniEngine
from vllm_omni_chatterbox.quality.aligner import load_aligner
from vllm_omni_chatterbox.quality.verifier import load_verifier
from vllm_omni_chatterbox.request.model import LoadedModel
from vllm_omni_chatterbox.settings import with_preset
from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
from vllm_omni_chatterbox.text.lexicon import Lexicon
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
    word_timestamps: bool = False
    aligner: str | None = None
    lexicon: StrPath | Mapping[str, str] | None = None

    def start(
        self, model: LoadedModel | None = None, *, many_voices: bool = True
    ) -> tuple[Synthesizer, Callable[[], None]]:
        """The synthesizer, and the call that stops its engine."""
        launch.prepare_environment(verbose=self.verbose)
        settings = with_preset(self.preset, self.settings)
        model = model or LoadedModel(self.model, self.variant, self.base, self.voices_dir)
        with blame("lexicon"):
            if isinstance(self.lexicon, str | os.PathLike):
                model.lexicon = Lexicon.read(Path(self.lexicon).expanduser())
            elif self.lexicon is not None:
                model.lexicon = Lexicon(self.lexicon)
        verifier = load_verifier(self.recognizer, self.verify_tries)
        aligner = load_aligner(self.word_timestamps, self.aligner)
        omni = launch.start_engine(model.folder, launch.stage_config(self.stage_config, settings))
        if many_voices:
            launch.encode_voices_on_gpu(model.voices, omni)
        engine = OmniEngine(omni, model.ending)
        return Synthesizer(model, engine, engine.slots, verifier, aligner), omni.shutdown
