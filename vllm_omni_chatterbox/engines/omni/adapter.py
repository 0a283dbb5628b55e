"""The TTS adapter. It puts `synthesis` behind vLLM-Omni's own speech routes: single, batch and WebSocket."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, get_args

import torch
from fastapi import Request, Response
from vllm_omni.entrypoints.openai.protocol.audio import OpenAICreateSpeechRequest
from vllm_omni.entrypoints.openai.tts_adapters import ARTTSAdapter, PreparedRequest, SpeechServingContext
from vllm_omni.entrypoints.openai.tts_adapters.base import TTSCapabilities

from vllm_omni_chatterbox.audio.decode import Clip, Samples
from vllm_omni_chatterbox.audio.formats import SampleRate
from vllm_omni_chatterbox.engines.omni import patches
from vllm_omni_chatterbox.engines.omni.engine import OmniEngine
from vllm_omni_chatterbox.engines.omni.gpu.start import encode_voices_on_gpu
from vllm_omni_chatterbox.engines.omni.launch import Launcher
from vllm_omni_chatterbox.engines.omni.plugin.pipeline import TALKER_STAGE
from vllm_omni_chatterbox.engines.omni.plugin.registration import NAME
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE, SAMPLES_PER_TOKEN, TOKENS_PER_SECOND
from vllm_omni_chatterbox.options import MAX_CHARACTERS, Options
from vllm_omni_chatterbox.request.model import Model
from vllm_omni_chatterbox.request.references import References
from vllm_omni_chatterbox.request.warnings import overruled_voice, warnings_header
from vllm_omni_chatterbox.runtime.runtime import Runtime
from vllm_omni_chatterbox.runtime.setup import Setup
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.synthesis.runaways import raise_if_cut_short
from vllm_omni_chatterbox.voices.library import Speaker
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME

# Fields of vLLM-Omni's request that are for other models. `ref_text` and the other task types only describe the voice.
OTHER_MODELS_FIELDS = (
    *("instructions", "ambient_sound", "duration_seconds"),
    *("x_vector_only_mode", "initial_codec_chunk_frames", "non_streaming_mode"),
)

_warnings: ContextVar[list[str] | None] = ContextVar("warnings", default=None)  # of a request whose reply has headers


class ChatterboxAdapter(ARTTSAdapter):
    name = NAME
    stage_keys = frozenset({TALKER_STAGE})
    supported_output_sample_rates = frozenset(get_args(SampleRate))
    native_speed_control = True

    def __init__(self, ctx: SpeechServingContext) -> None:
        super().__init__(ctx)
        config = ctx.engine_client.model_config
        self._model = Model(Path(config.model))
        engine = OmniEngine(self._model, Launcher(self._model.folder, Setup(config.model)))
        engine.attach(ctx.engine_client)
        self._synthesizer = Runtime(self._model, engine, is_shared=True).synthesizer
        self._synthesizer.logs_warnings = True  # its batch route and its WebSocket have no other way to warn
        self._references = References(config.allowed_media_domains or (), config.allowed_local_media_path)
        patches.list_more_voices(ctx.server, lambda: {voice.name for voice in self._model.voices.store.list()})
        patches.generate_with(ctx.server, _outputs)
        ctx.server.create_speech = partial(_create_speech, ctx.server.create_speech)

    def load_capabilities(self) -> TTSCapabilities:
        self.capabilities = TTSCapabilities(
            supported_speakers=frozenset({BUILT_IN_NAME}),
            supported_languages=frozenset({"Auto", *self._model.languages.values()}),
            codec_frame_rate=TOKENS_PER_SECOND,
            default_speaker=BUILT_IN_NAME,
        )
        return self.capabilities

    async def warmup(self) -> None:
        """The server answers only after this, so a green `/health` means that synthesis has worked."""
        patches.count_usage_with(self.ctx.server, self._model.tokenizer.encode)
        await self._synthesizer.try_out()
        await asyncio.to_thread(encode_voices_on_gpu, self._model.voices, self.ctx.engine_client)

    def validate(self, request: OpenAICreateSpeechRequest) -> str | None:
        try:
            _options(request)
        except InvalidRequest as error:
            return str(error)
        if _warnings.get() is None and (ignored := _ignored_fields(request)):  # its batch and WebSocket cannot warn
            return f"{ignored[0]}; leave it out"
        return None

    def validate_tts_embedding_dim(self, emb_dim: int) -> str | None:
        return "speaker_embedding: Chatterbox needs a clip of the voice; upload audio_sample"

    async def build(
        self, request: OpenAICreateSpeechRequest, sampling_params_list: list[Any], has_inline_ref_audio: bool
    ) -> PreparedRequest:
        speaker, stream = await self._find_speaker(request.voice, request.ref_audio), request.is_streaming()
        speech = await self._synthesizer.speak(request.input, speaker, _options(request), stream=stream)
        if (told := _warnings.get()) is not None:
            told += speech.warnings + _ignored_fields(request)
            speech.warnings = told  # so that those which come later are in it too
        return PreparedRequest(prompt=_Accepted(speech, stream), model_type=self.name)

    def apply_sampling_overrides(self, *_: Any, **__: Any) -> list[Any]:
        """They go unused. vLLM-Omni has copied `extra_params` into its own, where a temperature over 2 would raise."""
        return list(self.ctx.engine_client.default_sampling_params_list)

    async def _find_speaker(self, voice: str | None, ref_audio: str | None) -> Speaker:
        """Where both stores have a name, vLLM-Omni's wins, since it takes this server's uploads."""
        voices, handler = self._model.voices, self.ctx.server
        if ref_audio:
            return await voices.find_async(await self._references.fetch(ref_audio), "ref_audio")
        if not voice or voice.lower() not in handler.uploaded_speakers:
            return await voices.find_async(voice)
        if (upload := await asyncio.to_thread(patches.uploaded_clip, handler, voice)) is None:
            raise InvalidRequest("voice", f"the upload {voice!r} holds no audio; upload it again")
        return await voices.find_async(Clip(*upload))


async def _create_speech(
    create: Callable[..., Awaitable[Any]], request: OpenAICreateSpeechRequest, raw_request: Request | None = None
) -> Any:
    """Goes around the handler's own, which drops unknown fields in silence and has no place for warnings."""
    body = await raw_request.json() if raw_request else {}
    dropped = {name: value for name, value in body.items() if name not in (*type(request).model_fields, "speaker")}
    options = {name: value for name, value in dropped.items() if name in Options.names()}
    options |= {"speed": body["speed"]} if body.get("speed") == 1 else {}  # it must win over a voice's own
    request.extra_params = options | (request.extra_params or {})
    warnings = [f"{name[:40]} has no effect on this server" for name in dropped if name not in options]
    token = _warnings.set(warnings)
    try:
        response = await create(request, raw_request)
    finally:
        _warnings.reset(token)
    if isinstance(response, Response):
        response.headers.update(warnings_header(warnings))
    return response


def _ignored_fields(request: OpenAICreateSpeechRequest) -> list[str]:
    names = [name for name in OTHER_MODELS_FIELDS if getattr(request, name)]
    names += ["task_type"] * (request.task_type == "VoiceDesign")
    overruled = overruled_voice(request.voice, has_clip=bool(request.ref_audio))
    return [f"{name} has no effect on this model" for name in names] + overruled


@dataclass(frozen=True)
class _Accepted:
    speech: Speech
    stream: bool


@dataclass
class _Output:
    """What the speech handler reads of an engine's output."""

    multimodal_output: dict[str, Any]
    metrics: dict[str, Any] = field(default_factory=dict)
    # Labels for its metrics. A request's segments may come from any replica.
    stage_id: int = 1
    replica_id: int = 0


async def _outputs(accepted: _Accepted) -> AsyncGenerator[_Output, None]:
    def output(samples: Samples, so_far: int) -> _Output:
        metrics = {"stage_metrics": {"0": {"num_tokens_out": so_far // SAMPLES_PER_TOKEN}}}
        return _Output({"audio": torch.from_numpy(samples), "sr": SAMPLE_RATE}, metrics)

    if not accepted.stream:
        samples = (await accepted.speech.whole()).samples
        raise_if_cut_short(accepted.speech.cues)
        yield output(samples, len(samples))
        return
    count = 0
    async with aclosing(accepted.speech.chunks) as chunks:
        async for samples in chunks:
            yield output(samples, count := count + len(samples))
    raise_if_cut_short(accepted.speech.cues)


def _options(request: OpenAICreateSpeechRequest) -> Options:
    if len(request.input) > MAX_CHARACTERS:
        raise InvalidRequest("input", f"it may have at most {MAX_CHARACTERS} characters")
    if request.speaker_embedding is not None:
        raise InvalidRequest("speaker_embedding", "Chatterbox needs a clip of the voice; give ref_audio")
    if not isinstance(request.ref_audio, str | None):
        raise InvalidRequest("ref_audio", "give one clip")
    own = request.model_dump(include={"seed", "language", "max_new_tokens"}, exclude_none=True)
    speed = {} if request.speed in (None, 1) else {"speed": request.speed}
    return Options.parse({**(request.extra_params or {}), **own, **speed})
