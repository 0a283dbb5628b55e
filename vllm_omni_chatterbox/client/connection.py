"""HTTP to a running server, and its saved voices. It needs neither torch nor vLLM."""

import asyncio
import json
import os
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, SupportsBytes, TypeVar
from urllib.parse import quote

import httpx

from vllm_omni_chatterbox.errors import InvalidRequest, SynthesisError, blame
from vllm_omni_chatterbox.voices.defaults import checked_defaults
from vllm_omni_chatterbox.voices.names import BUILT_IN_NAME, match_name
from vllm_omni_chatterbox.voices.store import StrPath, VoiceInfo, plain_clip, read_clip

T = TypeVar("T")

KEY_VARIABLE = "CHATTERBOX_API_KEY"
CONNECT_SECONDS = 10
ANSWER_SECONDS = 60  # for all but speech, which may take any time while the server still answers /health
QUIET_SECONDS = 10  # without speech, before /health is asked
TRIES_WHEN_BUSY = 30


class Connection:
    def __init__(self, url: str, api_key: str | None = None) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/").removesuffix("/v1")
        api_key = api_key or os.environ.get(KEY_VARIABLE)
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._under_way = 0

    def ask(self, method: str, route: str, *, seconds: float | None = None, **body: Any) -> httpx.Response:
        """A blocking request to `/v1/audio/ROUTE`, whose answer is due within `seconds`."""
        timeout = httpx.Timeout(seconds or ANSWER_SECONDS, connect=CONNECT_SECONDS)
        with self._reaching(), httpx.Client(headers=self._headers, timeout=timeout, verify=_certificates()) as client:
            response = client.request(method, f"{self.url}/v1/audio/{route}", **body)
        if not response.is_success:
            raise _refusal(response)
        return response

    def listing(
        self, kind: str, query: dict[str, str] | None = None, seconds: float | None = None
    ) -> list[dict[str, Any]]:
        response = self.ask("GET", kind, seconds=seconds, params=query)
        try:
            return response.json()[kind]
        except (ValueError, KeyError, TypeError) as error:
            raise SynthesisError(f"{self.url} does not list its {kind} as `chatterbox-omni serve` does") from error

    @asynccontextmanager
    async def post(self, route: str, **body: Any) -> AsyncIterator[httpx.Response]:
        """A response to be read through `read`. A busy server is asked again."""
        timeout = httpx.Timeout(None, connect=CONNECT_SECONDS)
        with self._reaching():
            async with httpx.AsyncClient(headers=self._headers, timeout=timeout, verify=_certificates()) as client:
                tries_left = TRIES_WHEN_BUSY
                while True:
                    request = client.build_request("POST", f"{self.url}/v1/audio/{route}", **body)
                    with self._counted():
                        async with aclosing(await self._patiently(client.send(request, stream=True))) as response:
                            if response.is_success:
                                yield response
                                return
                            await self._patiently(response.aread())
                    tries_left -= not self._under_way  # a server that is busy with our own requests is worth the wait
                    if response.status_code != httpx.codes.TOO_MANY_REQUESTS or not tries_left:
                        raise _refusal(response)
                    wait = response.headers.get("retry-after", "")
                    await asyncio.sleep(min(int(wait), ANSWER_SECONDS) if wait.isdecimal() else 1)

    async def read(self, parts: AsyncIterator[T]) -> AsyncGenerator[T, None]:
        """The parts of a response's body, for as long as the server lives."""
        while (part := await self._patiently(anext(parts, None))) is not None:
            yield part

    async def _patiently(self, answer: Awaitable[T]) -> T:
        """Slow speech and a frozen server are equally silent, but only the first still answers /health."""
        waiting = asyncio.ensure_future(answer)
        watching = asyncio.ensure_future(self._watch(waiting))
        try:
            await asyncio.wait([waiting, watching], return_when=asyncio.FIRST_COMPLETED)
            return (waiting if waiting.done() else watching).result()
        finally:
            waiting.cancel()
            watching.cancel()
            await asyncio.gather(waiting, watching, return_exceptions=True)

    async def _watch(self, waiting: asyncio.Future[Any]) -> Any:
        while not waiting.done():
            await asyncio.sleep(QUIET_SECONDS)
            async with httpx.AsyncClient(timeout=ANSWER_SECONDS, verify=_certificates()) as client:
                await client.get(f"{self.url}/health")

    @contextmanager
    def _counted(self) -> Iterator[None]:
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.ReadTimeout as error:
            raise SynthesisError(f"{self.url} has stopped answering; see whether the server is frozen") from error
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            reason = str(error) or type(error).__name__
            raise SynthesisError(
                f"no answer from {self.url} ({reason}); is `chatterbox-omni serve` running?"
            ) from error


class ServerVoices:
    """A server's saved voices, with the methods of `VoiceStore`. A refusal is an `InvalidRequest`."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self,
        name: str,
        audio: StrPath | SupportsBytes,
        *,
        language: str | None = None,
        consent: str | None = None,
        overwrite: bool = True,
        **defaults: Any,
    ) -> VoiceInfo:
        """Uploads a clip, given by its path, as bytes or as an `Audio`, and returns the saved voice."""
        with blame("audio_sample"):
            files = {"audio_sample": clip if isinstance(clip := plain_clip(audio), bytes) else read_clip(Path(clip))}
        fields = {"name": name, "language": language, "consent": consent, "overwrite": overwrite}
        fields |= {"defaults": json.dumps(checked_defaults(defaults))} if defaults else {}
        data = {key: value for key, value in fields.items() if value is not None}
        return _voice(self._connection.ask("POST", "voices", data=data, files=files).json())

    def get(self, name: str) -> VoiceInfo | None:
        """The voice that the server takes `name` to mean, if any."""
        voices = {voice.name: voice for voice in self.list()}
        return voices.get(match_name(name, voices) or "")

    def set_defaults(self, name: str, /, **defaults: Any) -> VoiceInfo:
        """Changes the voice's own values for those options, and returns it. None removes one."""
        route = f"voices/{quote(name, safe='')}/defaults"
        return _voice(self._connection.ask("PATCH", route, json=checked_defaults(defaults)).json())

    def restore(self, name: str) -> VoiceInfo:
        """Brings back the version before, and returns it."""
        return _voice(self._connection.ask("POST", f"voices/{quote(name, safe='')}/restore").json())

    def delete(self, name: str) -> None:
        """Deletes a saved voice and its earlier versions."""
        self._connection.ask("DELETE", f"voices/{quote(name, safe='')}")

    def list(self) -> list[VoiceInfo]:
        return [_voice(each) for each in self._connection.listing("voices") if each["name"] != BUILT_IN_NAME]


def _voice(fields: dict[str, Any]) -> VoiceInfo:
    dropped, earlier_versions = fields.get("dropped", False), fields.get("earlier_versions", 0)
    defaults = fields.get("defaults", {})
    return VoiceInfo(fields["name"], fields["language"], fields["created_at"], dropped, earlier_versions, defaults)


@cache
def _certificates() -> ssl.SSLContext:
    """Loading them takes longer than a short sentence takes a GPU."""
    return httpx.create_ssl_context()


class NotAllowed(SynthesisError):
    """The key may only speak."""


def _refusal(response: httpx.Response) -> Exception:
    try:
        error = response.json()["error"]
        reason, field = str(error["message"]), error.get("param")
        if error.get("code") == "key_speaks_only":
            return NotAllowed(f"the server answered HTTP {response.status_code}: {reason}")
    except (ValueError, KeyError, TypeError):
        reason, field = response.text[:200], None
    if field and response.is_client_error:
        return InvalidRequest(field, reason.removeprefix(f"{field}: "))
    return SynthesisError(f"the server answered HTTP {response.status_code}: {reason}")
