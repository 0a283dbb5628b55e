"""A saved voice as a model has encoded it, kept beside the voice so that the next process need not encode it again."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.checkpoint.files import Checkpoint
from vllm_omni_chatterbox.model.s3gen.utterance import FlowPrompt
from vllm_omni_chatterbox.voices.store import encodings_folder, erase_encodings
from vllm_omni_chatterbox.voices.voice import EncodedVoice

FORMAT_VERSION = 1  # raise it also when a clip would be encoded differently
DIGEST_BYTES = 32


class Encodings:
    """A file is a digest of the clip and the tensors, and then the tensors. One that does not match is made again."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        files = [(str(path.resolve()), path.stat()) for path in (checkpoint.s3gen, checkpoint.voice_encoder)]
        encoders = [checkpoint.variant.name, *((name, facts.st_size, facts.st_mtime_ns) for name, facts in files)]
        self._name = f"{hashlib.sha256(repr(encoders).encode()).hexdigest()[:16]}.v{FORMAT_VERSION}"

    def find_or_make(self, voice_file: Path, clip: bytes, encode: Callable[[], EncodedVoice]) -> EncodedVoice:
        path = encodings_folder(voice_file) / self._name
        with suppress(OSError, SafetensorError):
            stored = path.read_bytes()
            if stored[:DIGEST_BYTES] == _digest(clip, body := stored[DIGEST_BYTES:]):
                parts = load(body)
                return EncodedVoice(parts.pop("speaker"), parts.pop("talker_tokens"), FlowPrompt(**parts))
        voice = encode()
        parts = {"speaker": voice.speaker, "talker_tokens": voice.talker_tokens, **vars(voice.flow)}
        body = save({name: part.contiguous().clone() for name, part in parts.items()})
        with suppress(OSError):  # the folder may be read-only
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as file:
                file.write(_digest(clip, body) + body)
            if not voice_file.exists():  # it was deleted meanwhile
                erase_encodings(voice_file)
        return voice


def _digest(clip: bytes, body: bytes) -> bytes:
    return hashlib.sha256(clip + body).digest()
