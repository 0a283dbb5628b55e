"""An engine of this process as a backend. Torch and vLLM are imported only when the model is needed."""

import hashlib
import json
import logging
import os
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vllm_omni_chatterbox.checkpoint.digest import checkpoint_digest
from vllm_omni_chatterbox.checkpoint.locate import ModelName
from vllm_omni_chatterbox.checkpoint.preview import preview
from vllm_omni_chatterbox.engines.omni.process import set_environment
from vllm_omni_chatterbox.errors import SynthesisError, blame
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.settings import SECTION, audible, with_preset
from vllm_omni_chatterbox.synthesis.backend import ModelInfo, PinnedVoice, Text, Voice
from vllm_omni_chatterbox.synthesis.conversion import convert
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.voices.store import StrPath, VoiceStore, read_clip

if TYPE_CHECKING:
    from vllm_omni_chatterbox.request.model import Model
    from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
    from vllm_omni_chatterbox.voices.library import Speaker

logger = logging.getLogger(__name__)

# As a cache of format 1 knew it.
FIRST_FAST_PRESET = {"flow_steps": 5, "meanflow_steps": 1, "flow_prompt_seconds": 3.0, "int8_talker": True}


@dataclass(frozen=True)
class Setup:
    """The keyword arguments of `Chatterbox` for an engine of its own. docs/python.md describes them."""

    model: ModelName
    variant: str | None = None
    base: ModelName | None = None
    voices_dir: StrPath | None = None
    preset: str = "default"
    settings: Mapping[str, Any] = field(default_factory=dict)
    stage_config: StrPath | None = None
    recognizer: str | None = None
    verify_tries: int = 3
    verbose: bool = False
    word_timestamps: bool = False
    aligner: str | None = None
    on_start: Callable[[], None] | None = None


class LocalBackend:
    def __init__(self, setup: Setup, lexicon: Lexicon) -> None:
        self._setup, self._lexicon = setup, lexicon
        self._settings = with_preset(setup.preset, setup.settings)
        self.voices = VoiceStore(setup.voices_dir)
        self._lock = threading.RLock()
        self._model: Model | None = None
        self._running: tuple[Synthesizer, Callable[[], None]] | None = None

    @property
    def model(self) -> "Model":
        """The first use downloads and checks its files."""
        with self._lock:
            if self._model is None:
                from vllm_omni_chatterbox.request.model import Model

                setup = self._setup
                if setup.model != "demo":  # any other may take long
                    logger.info("Loading the model %s", setup.model)
                self._model = Model(setup.model, setup.variant, setup.base, setup.voices_dir)
                self._model.lexicon = self._lexicon
                logger.info("%s", self._model.checkpoint.summary)
            return self._model

    @property
    def synthesizer(self) -> "Synthesizer":
        if self._running is None:
            raise SynthesisError("the engine is not running")
        return self._running[0]

    @property
    def ahead(self) -> int:
        return 2 * self.synthesizer.ahead

    def load(self) -> None:
        _ = self.model

    def describe(self) -> ModelInfo:
        if model := self._model:
            language = model.checkpoint.default_language
            return ModelInfo(model.tokenizer.tags, language or "en", model.is_multilingual, self._lexicon)
        seen = preview(self._setup.model, self._setup.variant, self._setup.base)
        return ModelInfo(seen.tags, seen.default_language or "en", not seen.is_english_only, self._lexicon)

    def check(self, voice: Voice, language: str | None) -> None:
        self.model.voices.find(voice)
        if language:
            self.model.text_ids("a", language)  # it may need an extra package

    def pin(self, voice: Voice) -> PinnedVoice:
        with blame("voice"):
            if isinstance(voice, os.PathLike):
                voice = read_clip(Path(voice))
            elif isinstance(voice, str) and (saved := self.voices.get(voice)):
                voice = saved.read_audio()
        clip = voice if isinstance(voice, bytes) else None
        heard = hashlib.sha256(clip or b"").hexdigest()
        then = (FIRST_FAST_PRESET if self._setup.preset == "fast" else {}) | with_preset(
            "default", self._setup.settings
        )
        key = [self._digest, audible(self._settings), heard, self._configured]
        return PinnedVoice(clip, key, [self._digest, audible(then), heard])

    def start(self) -> None:
        with self._lock:
            self._running = self._running or self._start()

    def stop(self) -> None:
        with self._lock:
            running, self._running = self._running, None
        if running is not None:
            running[1]()

    async def speak(self, text: Text, voice: Voice | PinnedVoice, options: Options, *, stream: bool) -> Speech:
        return await self.synthesizer.speak(text, await self._speaker(voice), options, stream=stream)

    async def convert(self, source: bytes | Path, voice: Voice, seed: int | None) -> Speech:
        return await convert(self.synthesizer, source, await self._speaker(voice), seed)

    async def _speaker(self, voice: Voice | PinnedVoice) -> "Speaker":
        return await self.synthesizer.model.voices.find_async(voice.source if isinstance(voice, PinnedVoice) else voice)

    def _start(self) -> tuple["Synthesizer", Callable[[], None]]:
        from vllm_omni_chatterbox.engines.omni import launch

        setup = self._setup
        launch.prepare_environment(verbose=setup.verbose)
        model = self.model
        logger.info("Starting the talker and code2wav")
        started = time.monotonic()
        if setup.on_start:
            setup.on_start()

        from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
        from vllm_omni_chatterbox.engines.omni.gpu.start import encode_voices_on_gpu
        from vllm_omni_chatterbox.quality.aligner import load_aligner
        from vllm_omni_chatterbox.quality.verifier import load_verifier
        from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer

        verifier = load_verifier(setup.recognizer, setup.verify_tries)
        aligner = load_aligner(setup.word_timestamps, setup.aligner)
        omni = launch.start_engine(model.folder, launch.stage_config(setup.stage_config, self._settings))
        encode_voices_on_gpu(model.voices, omni)
        engine = OmniEngine(omni, model.ending)
        logger.info("Started in %.0f s", time.monotonic() - started)
        return Synthesizer(model, engine, engine.slots, verifier, aligner, logs_warnings=False), omni.shutdown

    @cached_property
    def _digest(self) -> str:
        return checkpoint_digest(self.model.checkpoint)

    @cached_property
    def _configured(self) -> list[Any] | None:
        """What a stage config of the user's own changes in the sound."""
        if self._setup.stage_config is None or not os.path.isfile(self._setup.stage_config):
            return None
        set_environment(verbose=self._setup.verbose, one_machine=True)
        from vllm_omni_chatterbox.engines.omni import launch

        def sound_of(base: StrPath | None) -> list[Any]:
            config = json.loads(launch.stage_config(base, self._settings).read_bytes())
            settings = [audible(each["extra"][SECTION]) for each in config.get("connectors", {}).values()]
            return [settings, [stage.get("default_sampling_params") for stage in config["stages"]]]

        return own if (own := sound_of(self._setup.stage_config)) != sound_of(None) else None
