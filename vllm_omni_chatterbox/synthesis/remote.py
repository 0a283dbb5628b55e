"""A running server, used as the local synthesizer is. It needs neither torch nor vLLM."""

import asyncio
import base64
import json
from collections.abc import AsyncGenerator, AsyncIterable, Mapping
from contextlib import aclosing
from typing import Any

import httpx

from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.errors import SynthesisError
from vllm_omni_chatterbox.request.options import Options
from vllm_omni_chatterbox.request.seeds import derive_seed, random_seed
from vllm_omni_chatterbox.synthesis.live import passages
from vllm_omni_chatterbox.synthesis.ordered import in_order
from vllm_omni_chatterbox.synthesis.result import Cue, Speech
from vllm_omni_chatterbox.synthesis.timeline import Event, Timeline, Timings, lay_out
from vllm_omni_chatterbox.text.script import SENTENCE_PAUSE, Pause

CONNECT_SECONDS = 10
TRIES_WHEN_BUSY = 30
LIVE_PASSAGES_AHEAD = 3


class Remote:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}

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
            index = 0
            async for passage in passages(pieces, options.language or "en"):
                passage_fields = fields | {"input": passage, "seed": derive_seed(speech.seed, index)}
                yield self._request(passage_fields, speech, pause_before=SENTENCE_PAUSE if index else 0)
                index += 1

        if isinstance(text, str):
            events = self._request(fields | {"input": text}, speech)
        else:
            events = in_order(live(text), LIVE_PASSAGES_AHEAD, first_alone=True)
        speech.chunks = lay_out(events, Timeline(speech.cues))
        return speech

    async def _request(
        self, fields: Mapping[str, Any], speech: Speech, pause_before: float = 0
    ) -> AsyncGenerator[Event, None]:
        received = 0
        try:
            async with aclosing(self._events({**fields, "response_format": "pcm", "stream_format": "sse"})) as events:
                async for event in events:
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
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error) or type(error).__name__
            raise SynthesisError(
                f"no answer from {self.url} ({reason}); is `chatterbox-omni serve` running?"
            ) from error
        raise SynthesisError(f"{self.url} ended the audio early")

    async def _events(self, body: Mapping[str, Any]) -> AsyncGenerator[dict[str, Any], None]:
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        async with httpx.AsyncClient(headers=self._headers, timeout=timeout) as client:
            for tries_left in reversed(range(TRIES_WHEN_BUSY)):
                async with client.stream("POST", f"{self.url}/v1/audio/speech", json=body) as response:
                    if response.is_success:
                        async for line in response.aiter_lines():
                            if line.startswith("data: "):
                                yield json.loads(line.removeprefix("data: "))
                        return
                    await response.aread()
                if response.status_code != httpx.codes.TOO_MANY_REQUESTS or not tries_left:
                    raise SynthesisError(f"the server answered HTTP {response.status_code}: {_reason(response)}")
                wait = response.headers.get("retry-after", "")
                await asyncio.sleep(int(wait) if wait.isdigit() else 1)


def _reason(response: httpx.Response) -> str:
    try:
        return response.json()["error"]["message"]
    except (ValueError, KeyError, TypeError):
        return response.text[:200]
