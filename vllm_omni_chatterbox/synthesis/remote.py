"""A running server, used as the local synthesizer is. It needs neither torch nor vLLM."""

import asyncio
import base64
import json
import re
import ssl
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from functools import cache
from typing import Any
from urllib.parse import quote

import httpx

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.request.seeds import derive_seed, random_seed
from vllm_omni_chatterbox.synthesis.live import passages
from vllm_omni_chatterbox.synthesis.ordered import in_order
from vllm_omni_chatterbox.synthesis.result import Cue, Speech
from vllm_omni_chatterbox.synthesis.timeline import Event, Timeline, Timings, lay_out
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.script import Pause, pause_after
from vllm_omni_chatterbox.text.tags import VOICE_TAG

CONNECT_SECONDS = 10
TRIES_WHEN_BUSY = 30
LIVE_PASSAGES_AHEAD = 3
PCM_BLOCK_BYTES = 4800
_TIMEOUT = httpx.Timeout(None, connect=CONNECT_SECONDS)


class Remote:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._under_way = 0

    def speak(
        self, text: str | AsyncIterable[str], voice: str | bytes | None, options: Options, *, stream: bool
    ) -> Speech:
        speech = Speech(random_seed() if options.seed is None else options.seed)
        fields = options.model_dump(exclude_unset=True) | {"seed": speech.seed, "stream": stream}
        if isinstance(voice, bytes):
            fields["ref_audio"] = "data:application/octet-stream;base64," + base64.b64encode(voice).decode()
        else:
            fields["voice"] = voice

        async def live(pieces: AsyncIterable[str]) -> AsyncGenerator[AsyncGenerator[Event, None], None]:
            index, gap, voice_tag, lexicon = 0, 0.0, "", Lexicon(options.pronunciations or {})
            async for passage in passages(
                pieces, options.language or "en", normalize=options.normalize, lexicon=lexicon
            ):
                passage_fields = fields | {"input": voice_tag + passage, "seed": derive_seed(speech.seed, index)}
                voice_tag = [voice_tag, *(f"{tag[0]}\n\n" for tag in re.finditer(VOICE_TAG, passage))][-1]
                yield self._request(passage_fields, speech, pause_before=gap)
                index, gap = index + 1, pause_after(passage)

        if isinstance(text, str):
            events = self._request(fields | {"input": text}, speech)
        else:
            events = in_order(live(text), LIVE_PASSAGES_AHEAD, first_alone=True)
        speech.chunks = lay_out(events, Timeline(speech.cues))
        return speech

    def convert(self, source: bytes, voice: str | bytes | None, seed: int | None) -> Speech:
        speech = Speech(random_seed() if seed is None else seed)
        fields: dict[str, Any] = {"seed": speech.seed, "response_format": "pcm", "stream": True}
        files = {"source": source} | ({"ref_audio": voice} if isinstance(voice, bytes) else {})
        fields |= {"voice": voice} if isinstance(voice, str) else {}

        async def chunks() -> AsyncGenerator[Samples, None]:
            async with self._post("conversions", data=fields, files=files) as response:
                for warning in json.loads(response.headers.get("x-warnings", "[]")):
                    speech.warn(warning)
                async for pcm in response.aiter_bytes(PCM_BLOCK_BYTES):
                    yield from_pcm(pcm)

        speech.chunks = chunks()
        return speech

    def model(self, *, fingerprint: bool = False) -> dict[str, Any]:
        return self._listed("models", "?fingerprint=true" * fingerprint)[0]

    def voices(self) -> list[dict[str, Any]]:
        return self._listed("voices")

    def voice_clip(self, name: str) -> bytes:
        return self._get(f"voices/{quote(name, safe='')}/audio").content

    def _listed(self, kind: str, query: str = "") -> list[dict[str, Any]]:
        try:
            return self._get(kind + query).json()[kind]
        except (ValueError, KeyError, TypeError) as error:
            raise SynthesisError(f"{self.url} does not list its {kind} as `chatterbox-omni serve` does") from error

    def _get(self, route: str) -> httpx.Response:
        with self._reaching():
            response = httpx.get(f"{self.url}/v1/audio/{route}", headers=self._headers, timeout=_TIMEOUT)
        if not response.is_success:
            raise _refusal(response)
        return response

    async def _request(
        self, fields: Mapping[str, Any], speech: Speech, pause_before: float = 0
    ) -> AsyncGenerator[Event, None]:
        received = 0
        async with self._post("speech", json={**fields, "response_format": "pcm", "stream_format": "sse"}) as response:
            async for line in response.aiter_lines():
                if not line.startswith("data: "):
                    continue
                event = json.loads(line.removeprefix("data: "))
                if event["type"] == "speech.audio.delta":
                    if pause_before and not received:
                        yield Pause(pause_before)
                    samples = from_pcm(base64.b64decode(event["audio"]))
                    received += len(samples)
                    yield samples
                elif event["type"] == "speech.audio.done":
                    yield Timings([Cue(**cue) for cue in event.get("segments", [])], received)
                    for warning in event.get("warnings", []):
                        speech.warn(warning)
                    return
                elif "error" in event:
                    raise SynthesisError(f"the server failed: {event['error']['message']}")
        raise SynthesisError(f"{self.url} ended the audio early")

    @asynccontextmanager
    async def _post(self, route: str, **body: Any) -> AsyncIterator[httpx.Response]:
        with self._reaching():
            async with httpx.AsyncClient(headers=self._headers, timeout=_TIMEOUT, verify=_certificates()) as client:
                tries_left = TRIES_WHEN_BUSY
                while True:
                    with self._asking():
                        async with client.stream("POST", f"{self.url}/v1/audio/{route}", **body) as response:
                            if response.is_success:
                                yield response
                                return
                            await response.aread()
                    tries_left -= not self._under_way  # a server that is busy with our own requests is worth the wait
                    if response.status_code != httpx.codes.TOO_MANY_REQUESTS or not tries_left:
                        raise _refusal(response)
                    wait = response.headers.get("retry-after", "")
                    await asyncio.sleep(int(wait) if wait.isdigit() else 1)

    @contextmanager
    def _asking(self) -> Iterator[None]:
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error) or type(error).__name__
            raise SynthesisError(
                f"no answer from {self.url} ({reason}); is `chatterbox-omni serve` running?"
            ) from error


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a short sentence takes a GPU."""
    return httpx.create_ssl_context()


def _refusal(response: httpx.Response) -> SynthesisError:
    try:
        reason = response.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):
        reason = response.text[:200]
    return SynthesisError(f"the server answered HTTP {response.status_code}: {reason}")
