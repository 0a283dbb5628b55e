"""Puts Chatterbox on vLLM-Omni's own speech routes: one request, one pass of the talker."""

import asyncio
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from vllm import SamplingParams
from vllm_omni.entrypoints.openai.protocol.audio import OpenAICreateSpeechRequest
from vllm_omni.entrypoints.openai.tts_adapters import ARTTSAdapter, PreparedRequest, SpeechServingContext
from vllm_omni.entrypoints.openai.tts_adapters.base import TTSCapabilities

from vllm_omni_chatterbox.audio.decode import Clip
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.host.admission import NEUTRAL
from vllm_omni_chatterbox.host.client import Engine
from vllm_omni_chatterbox.host.pipeline import TALKER_STAGE
from vllm_omni_chatterbox.host.references import fetch_reference
from vllm_omni_chatterbox.model.constants import SILENCE_TOKEN, TOKENS_PER_SECOND
from vllm_omni_chatterbox.plugin import NAME
from vllm_omni_chatterbox.request.model import LoadedModel, Prompt, with_budget
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.text.languages import LANGUAGES
from vllm_omni_chatterbox.text.script import Segment, write_script
from vllm_omni_chatterbox.voices.library import Speaker
from vllm_omni_chatterbox.voices.store import BUILT_IN_NAME

logger = logging.getLogger(__name__)

LONGEST_INPUT = 4096
SILENCE_TOKENS = 5


class ChatterboxAdapter(ARTTSAdapter):
    name = NAME
    stage_keys = frozenset({TALKER_STAGE})
    supported_output_sample_rates = frozenset({8000, 16000, 22050, 24000, 44100, 48000})

    def __init__(self, ctx: SpeechServingContext) -> None:
        super().__init__(ctx)
        self.model_config = ctx.engine_client.model_config
        self.prompts = LoadedModel(Path(self.model_config.model))
        self.engine = Engine(ctx.engine_client, self.prompts.ending)

    def load_capabilities(self) -> TTSCapabilities:
        languages = LANGUAGES.values() if self.prompts.is_multilingual else ["English"]
        self.capabilities = TTSCapabilities(
            supported_speakers=frozenset({BUILT_IN_NAME}),
            supported_languages=frozenset({"Auto", *languages}),
            codec_frame_rate=TOKENS_PER_SECOND,
            default_speaker=BUILT_IN_NAME,
        )
        return self.capabilities

    async def warmup(self) -> None:
        """The server answers only after this, so a green `/health` means that synthesis has worked."""
        # Without one, vLLM-Omni tries to load a Hugging Face tokenizer for every request's usage.
        self.ctx.server._tts_tokenizer = lambda text, **_: {"input_ids": self.prompts.tokenizer.encode(text)}
        async for _ in self.engine.run(await asyncio.to_thread(self.prompts.warm_up)):
            pass

    def validate(self, request: OpenAICreateSpeechRequest) -> str | None:
        try:
            _check(request)
        except InvalidRequest as error:
            return str(error)
        return None

    def validate_tts_embedding_dim(self, emb_dim: int) -> str | None:
        return "speaker_embedding: Chatterbox needs a clip of the voice; upload audio_sample"

    async def build(
        self, request: OpenAICreateSpeechRequest, sampling_params_list: list[Any], has_inline_ref_audio: bool
    ) -> PreparedRequest:
        options, speaker = _check(request), await self._speaker(request)
        for warning in self.prompts.warnings(request.input, speaker, options):
            logger.warning("%s", warning)
        prompt = await asyncio.to_thread(self._prompt, request, speaker, options)
        return PreparedRequest(prompt=prompt, model_type=self.name)

    def apply_sampling_overrides(
        self,
        sampling_params_list: list[SamplingParams],
        request: OpenAICreateSpeechRequest,
        prompt: Prompt | None = None,
        request_id: str | None = None,
    ) -> list[SamplingParams]:
        assert prompt is not None
        talker = sampling_params_list[0].clone()
        for name, value in NEUTRAL.items():  # vLLM-Omni has copied some `extra_params` here, unchecked
            setattr(talker, name, value)
        talker.max_tokens = self.engine.token_limit(prompt)
        return [talker, *sampling_params_list[1:]]

    async def _speaker(self, request: OpenAICreateSpeechRequest) -> Speaker:
        voices, server = self.prompts.voices, self.ctx.server
        if request.ref_audio is not None:
            return await voices.find_async(await fetch_reference(request.ref_audio, self.model_config), "ref_audio")
        if request.voice and request.voice.lower() in server.uploaded_speakers:
            if (upload := await asyncio.to_thread(server._load_uploaded_audio, request.voice)) is None:
                raise InvalidRequest("voice", f"the upload {request.voice!r} holds no audio; upload it again")
            return await voices.find_async(Clip(*upload))
        return await voices.find_async(request.voice)

    def _prompt(self, request: OpenAICreateSpeechRequest, speaker: Speaker, options: Options) -> Prompt:
        with blame("input"):
            language = self.prompts.language(speaker, options)
            script = write_script(request.input, language, normalize=options.normalize, splitting="none")
        if not (text := " ".join(line.spoken for line in script if isinstance(line, Segment))):
            return self.prompts.supplied([SILENCE_TOKEN] * SILENCE_TOKENS, speaker.voice, options.seed)
        return self.prompts.speech(text, speaker, with_budget(options, text), stream=request.is_streaming())


def _check(request: OpenAICreateSpeechRequest) -> Options:
    if not request.input.strip():
        raise InvalidRequest("input", "there is no text to speak")
    if len(request.input) > LONGEST_INPUT:
        raise InvalidRequest(
            "input", f"this route takes {LONGEST_INPUT} characters; `chatterbox-omni serve` splits more"
        )
    if request.speaker_embedding is not None:
        raise InvalidRequest("speaker_embedding", "Chatterbox needs a clip of the voice; give ref_audio")
    if not isinstance(request.ref_audio, str | None):
        raise InvalidRequest("ref_audio", "give one clip")
    own: Mapping[str, Any] = request.model_dump(include={"seed", "language", "max_new_tokens"}, exclude_none=True)
    options = Options.parse({**(request.extra_params or {}), **own})
    if misplaced := options.model_fields_set & {"speed", "split", "verify"}:
        raise InvalidRequest(min(misplaced), "this route does not take it in extra_params")
    return options


def adapter_of(app_state: Any) -> ChatterboxAdapter:
    """For routes of our own, which share the adapter's tokenizer, voice cache and engine."""
    return app_state.openai_serving_speech._adapter
