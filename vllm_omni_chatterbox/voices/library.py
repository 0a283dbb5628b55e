"""From whatever a caller gives as a voice to its conditioning, which is computed once."""

import asyncio
import hashlib
import os
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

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
from vllm_omni_chatterbox.voices.gpu_encoder import MOST_CLIPS, release_gpu_memory
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME, LONGEST_NAME, means_built_in
from vllm_omni_chatterbox.voices.reference import decode_reference
from vllm_omni_chatterbox.voices.store import VoiceStore, read_clip
from vllm_omni_chatterbox.voices.voice import Voice, read_built_in_voice

CACHED_VOICES = 128  # of about 170 kB each
MOST_NAMES_IN_A_MESSAGE = 20
COARSEST_FILE_TIME_SECONDS = 2  # a file that changed more recently may change again with the same times

# A `str` is only ever a name, so that no remote caller can point at a file.
VoiceSource = str | os.PathLike[str] | bytes | Clip | None


@dataclass(frozen=True)
class Speaker:
    voice: Voice
    language: str | None = None
    is_built_in: bool = False


@dataclass(frozen=True)
class _Lookup:
    """What a name meant, for as long as these files stay as they were."""

    stamps: dict[Path, Hashable]
    voice: Future[Voice] | None  # None is the built-in one
    language: str | None = None


class VoiceLibrary:
    def __init__(self, checkpoint: Checkpoint, weights: Weights, store: VoiceStore) -> None:
        self.store = store
        built_in = checkpoint.others.get(BUILT_IN_VOICE_FILE)
        self._built_in = None if built_in is None else read_built_in_voice(built_in)
        self._builder = VoiceBuilder(weights, checkpoint.variant)
        self._worker = self._encoders = ThreadPoolExecutor(1, thread_name_prefix="voices")
        self._lock = threading.Lock()
        self._cache: LRUCache[Hashable, Future[Voice]] = LRUCache(CACHED_VOICES)
        self._names: LRUCache[str, _Lookup] = LRUCache(CACHED_VOICES)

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

    def path_or_name(self, source: VoiceSource) -> VoiceSource:
        """For local callers, whose strings may also be paths."""
        if isinstance(source, str) and not self.store.get(source) and (os.sep in source or os.path.isfile(source)):
            return Path(source)
        return source

    def find(self, source: VoiceSource, field: str = "voice") -> Speaker:
        """The speaker for a name, a clip or None. Raises `InvalidRequest`, which blames `field`."""
        with blame(field):
            return self._speaker(self._look_up(source))

    async def find_async(self, source: VoiceSource, field: str = "voice") -> Speaker:
        """As `find`. A name that was used before costs no thread."""
        with blame(field):
            found = self._remembered(source) or await asyncio.to_thread(self._look_up, source)
            if found.voice and not found.voice.done():
                # Others may wait for the same voice, so one caller's leaving must not cancel it.
                await asyncio.shield(asyncio.wrap_future(found.voice))
            speaker = self._speaker(found)
        if isinstance(source, str) and len(source) <= LONGEST_NAME:  # by now it is no error, which would keep its clip
            with self._lock:
                self._names[source] = found
        return speaker

    async def tokenize(self, speech: Samples) -> list[int]:
        return await asyncio.wrap_future(self._worker.submit(self._builder.tokens, speech))

    def _remembered(self, source: VoiceSource) -> _Lookup | None:
        if source is None:
            return self._look_up(source)
        with self._lock:
            found = self._names.get(source) if isinstance(source, str) else None
        return found if found and all(_stamp(path) == stamp for path, stamp in found.stamps.items()) else None

    def _look_up(self, source: VoiceSource) -> _Lookup:
        if source is None:
            return _Lookup({}, None)
        if isinstance(source, Clip):
            key = (hashlib.sha256(source.samples.tobytes()).digest(), source.rate)
            return _Lookup({}, self._encode_once(key, lambda: resample(source, SAMPLE_RATE)))
        if isinstance(source, bytes | os.PathLike):
            return _Lookup({}, self._encode_file(source if isinstance(source, bytes) else read_clip(Path(source))))
        if not isinstance(source, str):
            raise ValueError(f"give a name, a path or the bytes of a clip, not {type(source).__name__}")
        stamps = {self.store.folder: _stamp(self.store.folder)}  # each before its reading, so no change is missed
        if saved := self.store.get(source):
            stamps[saved.path] = _stamp(saved.path)
            found = _Lookup(stamps, self._encode_file(saved.read_audio()), saved.language)
        elif means_built_in(source):
            found = _Lookup(stamps, None)
        else:
            names = [BUILT_IN_NAME, *(voice.name for voice in self.store.list()[:MOST_NAMES_IN_A_MESSAGE])]
            raise ValueError(f"there is no voice named {source[:100]!r}; the voices include {', '.join(names)}")
        return found

    def _encode_file(self, data: bytes) -> Future[Voice]:
        return self._encode_once(hashlib.sha256(data).digest(), lambda: decode_reference(data))

    def _encode_once(self, key: Hashable, load: Callable[[], Samples]) -> Future[Voice]:
        def encode() -> Voice:
            try:
                return self._builder.voice(load())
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
            return Speaker(found.voice.result(), found.language)
        if self._built_in is None:
            raise InvalidRequest("voice", f"this model has no built-in voice ({BUILT_IN_VOICE_FILE}); give a clip")
        return Speaker(self._built_in, is_built_in=True)


def _stamp(path: Path) -> Hashable:
    """Equal to an earlier one only if `path` has not changed since."""
    try:
        status = path.stat()
    except OSError:
        return None
    if time.time() - status.st_ctime < COARSEST_FILE_TIME_SECONDS:
        return object()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
