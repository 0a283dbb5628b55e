"""Speech to text: a local Whisper, or any server with OpenAI's `/v1/audio/transcriptions`."""

import os
import threading
from abc import ABC, abstractmethod

import httpx

from vllm_omni_chatterbox.audio.decode import Clip, Samples, resample
from vllm_omni_chatterbox.audio.encode import encode
from vllm_omni_chatterbox.audio.windows import windows
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.quality.whisper import load_whisper

RATE = 16_000
# Whisper hears 30 s. Longer audio is cut at its quietest tenth of a second between these lengths.
SHORTEST_TENTHS, LONGEST_TENTHS = 200, 290
KEY_VARIABLE = "CHATTERBOX_RECOGNIZER_KEY"
REQUEST_SECONDS = 300


class Recognizer(ABC):
    def transcribe(self, clip: Clip, language: str) -> str:
        parts = windows([resample(clip, RATE)], RATE // 10, SHORTEST_TENTHS, LONGEST_TENTHS, context=0)
        return " ".join(self._transcribe(part.samples, language).strip() for part in parts)

    @abstractmethod
    def _transcribe(self, samples: Samples, language: str) -> str: ...


class LocalWhisper(Recognizer):
    def __init__(self, model: str) -> None:
        from transformers.utils import logging

        logging.set_verbosity_error()  # it would warn about its own defaults for every clip
        self._processor, self._model = load_whisper(model, "recogniser")
        self._turn = threading.Lock()

    def _transcribe(self, samples: Samples, language: str) -> str:
        heard = self._processor(samples, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True)
        task = {"language": language, "task": "transcribe"} if self._model.generation_config.is_multilingual else {}
        with self._turn:
            ids = self._model.generate(**heard.to(self._model.device), **task)
        return self._processor.batch_decode(ids, skip_special_tokens=True)[0]


class TranscriptionServer(Recognizer):
    def __init__(self, url: str) -> None:
        """`URL#MODEL` names the model. Otherwise it is the first that the server lists."""
        url, _, model = url.partition("#")
        base = url.rstrip("/").removesuffix("/audio/transcriptions").removesuffix("/v1")
        headers = {"Authorization": f"Bearer {key}"} if (key := os.environ.get(KEY_VARIABLE)) else {}
        self._client = httpx.Client(base_url=f"{base}/v1", headers=headers, timeout=REQUEST_SECONDS)
        try:
            self._model = model or self._client.get("models").raise_for_status().json()["data"][0]["id"]
        except (httpx.HTTPError, ValueError, LookupError) as error:
            raise SynthesisError(f"{base} lists no model ({error}); is it running? Or give it as URL#MODEL") from error

    def _transcribe(self, samples: Samples, language: str) -> str:
        fields = {"model": self._model, "language": language, "temperature": "0"}
        files = {"file": ("speech.wav", encode(samples, "wav", RATE), "audio/wav")}
        try:
            return self._client.post("audio/transcriptions", data=fields, files=files).raise_for_status().json()["text"]
        except (httpx.HTTPError, ValueError, LookupError) as error:
            raise SynthesisError(f"the recogniser at {self._client.base_url} failed ({error})") from error


def open_recognizer(name: str) -> Recognizer:
    return TranscriptionServer(name) if name.startswith(("http://", "https://")) else LocalWhisper(name)
