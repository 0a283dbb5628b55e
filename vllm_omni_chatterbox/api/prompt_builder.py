"""Prompts for programs that run vLLM-Omni's own `Omni`."""

import logging
from typing import Any

from vllm_omni_chatterbox.checkpoint.locate import ModelName
from vllm_omni_chatterbox.engines.omni.plugin.registration import claim_model
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.voices.library import VoiceSource
from vllm_omni_chatterbox.voices.store import StrPath

logger = logging.getLogger(__name__)

SYNTHESIS_OPTIONS = ("speed", "normalize", "split", "verify", "word_timestamps", "pronunciations")


class PromptBuilder:
    """Prompts for `Omni(model=builder.folder)`. Make the builder first: it registers the plugin."""

    def __init__(
        self,
        model: ModelName,
        *,
        variant: str | None = None,
        base: ModelName | None = None,
        voices_dir: StrPath | None = None,
    ) -> None:
        self._model = Model(model, variant, base, voices_dir)
        self.folder = str(self._model.folder)
        claim_model(self.folder)
        claim_model(str(model))

    def build(self, text: str, voice: VoiceSource = None, *, stream: bool = False, **options: Any) -> dict[str, Any]:
        """One pass over `text` as it stands. `stream` makes audio leave in chunks."""
        parsed = Options.parse(options)
        if unusable := parsed.model_fields_set.intersection(SYNTHESIS_OPTIONS):
            raise InvalidRequest(min(unusable), "a prompt cannot carry it; use the Chatterbox class")
        speaker = self._model.voices.find(self._model.voices.path_or_name(voice))
        parsed = self._model.sound_options(speaker, parsed.over(speaker.defaults, ["seed"]))
        for warning in self._model.warnings(text, speaker, parsed):
            logger.warning("%s", warning)
        return self._model.prompt(text, speaker, parsed, chunked=stream).for_engine()
