"""`POST /v1/audio/speech/batch`, in vLLM-Omni's shape."""

import asyncio
import base64
import json
import uuid
from collections.abc import AsyncGenerator
from contextlib import ExitStack, aclosing
from tempfile import SpooledTemporaryFile
from typing import IO

from fastapi import APIRouter, Request, Response

from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.runtime.runtime import Runtime
from vllm_omni_chatterbox.server.http.delivery import FlowingResponse
from vllm_omni_chatterbox.server.http.errors import describe
from vllm_omni_chatterbox.server.http.framing import JSON, Json, words_field
from vllm_omni_chatterbox.server.http.output import BLOCK_BYTES
from vllm_omni_chatterbox.server.http.trace import Trace, trace_of
from vllm_omni_chatterbox.server.service import Service, service_of
from vllm_omni_chatterbox.server.speech.accept import accept_speech, find_for
from vllm_omni_chatterbox.server.speech.fields import options_in
from vllm_omni_chatterbox.server.speech.request import SpeechRequest, parse_speech_request, read_json
from vllm_omni_chatterbox.synthesis.slots import Share
from vllm_omni_chatterbox.voices.library import Speaker

router = APIRouter()

MOST_ITEMS = 32  # as in vLLM-Omni
MOST_CHARACTERS = MOST_ITEMS * 4096
MOST_AUDIO_BYTES = 2**30
ITEM_BYTES_IN_MEMORY = 2**20
SET_BY_THE_ROUTE = ("stream", "stream_format")  # every item is a whole file

_BODY = {"schema": {"type": "object"}, "example": {"items": [{"input": "One."}, {"input": "Two."}]}}


@router.post("/v1/audio/speech/batch", openapi_extra={"requestBody": {"required": True, "content": {JSON: _BODY}}})
async def create_batch(request: Request) -> Response:
    """Each of `items` is a speech request, laid over the fields beside `items`."""
    service, shared = service_of(request), read_json(await request.body())
    items, most = shared.pop("items", None), min(MOST_ITEMS, service.queue.capacity)
    if not isinstance(items, list) or not items or not all(isinstance(item, dict) for item in items):
        raise InvalidRequest("items", 'give a list of objects, such as [{"input": "Hello."}]')
    if len(items) > most:
        raise InvalidRequest("items", f"a batch may have at most {most}, and this one has {len(items)}")
    defaults, ignored = options_in(shared, ("input", *SET_BY_THE_ROUTE))
    service.catalog.named(parse_speech_request(defaults, {"input": ""})[0].model)
    places = [place for item in items for place in (item, item.get("extra_params")) if isinstance(place, dict)]
    texts = [place.get(name) for place in places for name in ("input", "text")]
    if sum(len(text) for text in texts if isinstance(text, str)) > MOST_CHARACTERS:
        raise InvalidRequest("items", f"together they may have at most {MOST_CHARACTERS} characters")
    request.state.ticket.take(len(items))
    return FlowingResponse(_Batch(service, defaults, ignored, trace_of(request)).reply(items), JSON)


class _Batch:
    def __init__(self, service: Service, defaults: Json, ignored: list[str], trace: Trace) -> None:
        """`defaults` are the fields that the items share, and `ignored` the warnings about those."""
        self._service, self._trace, self._share = service, trace, Share()
        self._defaults, self._ignored = {"response_format": "wav"} | defaults, ignored
        self._room = MOST_AUDIO_BYTES
        self._found: dict[tuple[str | None, ...], tuple[Runtime, Speaker]] = {}
        self._finding = asyncio.Lock()

    async def reply(self, items: list[Json]) -> AsyncGenerator[bytes, None]:
        """Written by hand around the audio, which may be too much to hold in memory."""
        with ExitStack() as stack:
            files = [stack.enter_context(SpooledTemporaryFile(ITEM_BYTES_IN_MEMORY)) for _ in items]
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(self._speak(*pair)) for pair in zip(items, files, strict=True)]
            results = [{"index": index} | task.result() for index, task in enumerate(tasks)]
            failed = sum(result["status"] == "error" for result in results)
            counts = {"total": len(items), "succeeded": len(items) - failed, "failed": failed}
            yield _unclosed({"id": f"speech-batch-{uuid.uuid4().hex}"} | counts) + b', "results": ['
            for result, file in zip(results, files, strict=True):
                yield (b", " if result["index"] else b"") + _unclosed(result)
                if result["status"] == "success":
                    yield b', "audio_data": "'
                    file.seek(0)
                    while block := file.read(BLOCK_BYTES):
                        yield base64.b64encode(block)
                        await asyncio.sleep(0)
                    yield b'"'
                yield b"}"
            yield b"]}"

    async def _find(self, request: SpeechRequest) -> tuple[Runtime, Speaker]:
        """A clip that the items share is fetched and decoded once."""
        async with self._finding:
            if (key := (request.model, request.language, request.voice, request.ref_audio)) not in self._found:
                self._found[key] = await find_for(self._service, request)
        return self._found[key]

    async def _speak(self, item: Json, file: IO[bytes]) -> Json:
        try:
            own, unused = options_in(item, SET_BY_THE_ROUTE)
            request, overruled = parse_speech_request(self._defaults, own, {"stream": False})
            ignored = [*self._ignored, *unused, *overruled]
            found = await self._find(request)
            output = await accept_speech(self._service, request, self._trace, ignored, found=found, share=self._share)
            async with aclosing(output.parts()) as parts:
                async for part in parts:
                    if isinstance(part, bytes):
                        self._room -= file.write(part)
                    if self._room < 0:
                        raise InvalidRequest(
                            "items", f"a batch may hold at most {MOST_AUDIO_BYTES // 2**20} MB of audio"
                        )
        except Exception as error:
            return {"status": "error", "error": describe(error, self._trace)[1]["message"]}
        speech = output.speech
        usage = output.usage() | {"input_token_details": {"text_tokens": speech.input_tokens, "audio_tokens": 0}}
        told = {"usage": usage, "seed": speech.seed, "warnings": speech.warnings}
        return {"status": "success", "media_type": output.delivery.media_type} | told | words_field(output)


def _unclosed(fields: Json) -> bytes:
    return json.dumps(fields).removesuffix("}").encode()
