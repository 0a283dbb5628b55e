"""From whatever a caller gives as a voice to its conditioning, which is computed once."""

import asyncio
import hashlib
import os
import threading
from collections.abc import Callable, Hashable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from cachetools import LRUCache

from vllm_omni_chatterbox.audio.decode import Clip, Samples, resample
from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.checkpoint.variants import BUILT_IN_VOICE_FILE
from vllm_omni_chatterbox.checkpoint.weights import Weights
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.model.left_out import on_trial
from vllm_omni_chatterbox.voices.conditioning import VoiceBuilder
from vllm_omni_chatterbox.voices.encodings import Encodings
from vllm_omni_chatterbox.voices.gpu_encoder import MOST_CLIPS, release_gpu_memory
from vllm_omni_chatterbox.voices.names import looks_like_a_path
from vllm_omni_chatterbox.voices.reference import decode_reference
from vllm_omni_chatterbox.voices.store import VoiceInfo, VoiceStore, plain_clip, read_clip, saved_or_built_in
from vllm_omni_chatterbox.voices.voice import EncodedVoice, read_built_in_voice

CACHED_VOICES = 128  # of about 170 kB each

# A `str` is only ever a name, so that no remote caller can point at a file.
VoiceSource = str | os.PathLike[str] | bytes | Clip | None


@dataclass(frozen=True)
class Speaker:
    voice: EncodedVoice
    language: str | None = None
    is_built_in: bool = False
    defaults: Mapping[str, Any] = field(default_factory=dict, hash=False)  # a saved voice's, for a request's options


@dataclass(frozen=True)
class _Lookup:
    """A speaker whose voice may still be in the encoder."""

    voice: Future[EncodedVoice] | None  # None is the built-in one
    saved: VoiceInfo | None = None


class VoiceLibrary:
    def __init__(self, checkpoint: Checkpoint, weights: Weights, store: VoiceStore) -> None:
        self.store = store
        built_in = checkpoint.others.get(BUILT_IN_VOICE_FILE)
        self._built_in = None if built_in is None else read_built_in_voice(built_in)
        self._new_builder = partial(VoiceBuilder, weights, checkpoint.variant)
        self._builder, self._encodings = self._new_builder(), Encodings(checkpoint)
        self._worker = self._encoders = ThreadPoolExecutor(1, thread_name_prefix="voices")
        self._lock = threading.Lock()
        self._cache: LRUCache[Hashable, Future[EncodedVoice]] = LRUCache(CACHED_VOICES)

    @property
    def has_built_in(self) -> bool:
        return self._built_in is not None

    def use_gpu(self, device: str) -> bool:
        """Encodes new voices there from now on, or warns that it cannot. It takes seconds, and starts CUDA here."""
        with on_trial("gpu_voices"):
            self._builder.use_gpu(torch.device(device))
            # A thread decodes its clip, and then waits for the batch.
            self._encoders = ThreadPoolExecutor(MOST_CLIPS, thread_name_prefix="voices")
            return True
        release_gpu_memory()
        return False

    def unload_encoders(self) -> None:
        """Frees their memory, on a GPU too. The next new voice loads them again, on the CPU."""
        self._builder, self._encoders = self._new_builder(), self._worker
        release_gpu_memory()

    def path_or_name(self, source: VoiceSource) -> VoiceSource:
        """For local callers, whose strings may also be paths."""
        if isinstance(source, str) and not self.store.get(source) and looks_like_a_path(source):
            return Path(source)
        return plain_clip(source)

    def find(self, source: VoiceSource, field: str = "voice") -> Speaker:
        """The speaker for a name, a clip or None. Raises `InvalidRequest`, which blames `field`."""
        with blame(field):
            return self._speaker(self._look_up(source))

    async def find_async(self, source: VoiceSource, field: str = "voice") -> Speaker:
        """As `find`, without holding up the event loop."""
        with blame(field):
            found = _Lookup(None) if source is None else await asyncio.to_thread(self._look_up, source)
            if found.voice and not found.voice.done():
                # Others may wait for the same voice, so one caller's leaving must not cancel it.
                await asyncio.shield(asyncio.wrap_future(found.voice))
            return self._speaker(found)

    async def tokenize(self, speech: Samples) -> list[int]:
        return await asyncio.wrap_future(self._worker.submit(self._builder.tokens, speech))

    def _look_up(self, source: VoiceSource) -> _Lookup:
        if source is None:
            return _Lookup(None)
        if isinstance(source, Clip):
            key = (hashlib.sha256(source.samples.tobytes()).digest(), source.rate)
            return _Lookup(self._encode_once(key, lambda: self._builder.voice(resample(source, SAMPLE_RATE))))
        if isinstance(source, bytes | os.PathLike):
            return _Lookup(self._encode_file(source if isinstance(source, bytes) else read_clip(Path(source))))
        if not isinstance(source, str):
            raise ValueError(f"give a name, a path or the bytes of a clip, not {type(source).__name__}")
        if saved := saved_or_built_in(self.store, source):
            return _Lookup(self._encode_file(saved.read_audio(), None if saved.dropped else saved.path), saved)
        return _Lookup(None)

    def _encode_file(self, data: bytes, voice_file: Path | None = None) -> Future[EncodedVoice]:
        def encode() -> EncodedVoice:
            return self._builder.voice(decode_reference(data))

        make = partial(self._encodings.find_or_make, voice_file, data, encode) if voice_file else encode
        return self._encode_once(hashlib.sha256(data).digest(), make)

    def _encode_once(self, key: Hashable, make: Callable[[], EncodedVoice]) -> Future[EncodedVoice]:
        def encode() -> EncodedVoice:
            try:
                return make()
            except BaseException:
                with self._lock:  # a kept error would keep its clip in memory
                    self._cache.pop(key, None)
                raise

        with self._lock:
            if key not in self._cache:
                self._cache[key] = self._encoders.submit(encode)
            return self._cache[key]

    def _speaker(self, found: _Lookup) -> Speaker:
        if found.voice:
            voice, saved = found.voice.result(), found.saved
            return Speaker(voice, saved.language, defaults=saved.defaults) if saved else Speaker(voice)
        if self._built_in is None:
            raise InvalidRequest("voice", f"this model has no built-in voice ({BUILT_IN_VOICE_FILE}); give a clip")
        return Speaker(self._built_in, is_built_in=True)
