"""What an HTTP reply may wrap its audio in: server-sent events, or one JSON object."""

import base64
import json
from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import asdict
from typing import Any

from vllm_omni_chatterbox.server.http.output import SpeechOutput
from vllm_omni_chatterbox.synthesis.words import Word

EVENT_STREAM, JSON = "text/event-stream", "application/json"

Json = dict[str, Any]


async def as_events(output: SpeechOutput) -> AsyncGenerator[bytes, None]:
    cues, announced = output.speech.cues, 0
    output.fails_if_cut_short = False
    async with aclosing(output.parts_and_end() if output.speech.timer else output.audio()) as parts:
        async for part in parts:
            if part is None:
                yield event("speech.audio.ended", warnings=output.speech.warnings)
            elif isinstance(part, list):
                yield event("speech.audio.words", words=listed(part))
            else:
                begun = [{"text": cue.text, "start": cue.start} for cue in cues[announced:]]
                announced += len(begun)
                yield event("speech.audio.delta", audio=as_text(part), **({"segments": begun} if begun else {}))
    yield event("speech.audio.done", **summary(output))


async def as_object(
    output: SpeechOutput, key: str, rest: Callable[[SpeechOutput], Json]
) -> AsyncGenerator[bytes, None]:
    """A whole file as base64 under `key`, and then the fields of `rest`. The file is never all in memory."""
    opening = f'{{"{key}": "'.encode()
    async with aclosing(output.parts()) as parts:
        async for part in parts:
            if isinstance(part, bytes):
                yield opening + base64.b64encode(part)
                opening = b""
    yield opening + b'", ' + json.dumps(rest(output)).removeprefix("{").encode()


def as_object_with_summary(output: SpeechOutput) -> AsyncGenerator[bytes, None]:
    output.fails_if_cut_short = False
    return as_object(output, "audio", summary)


def summary(output: SpeechOutput) -> Json:
    speech = output.speech
    fields = {"usage": output.usage(), "seed": speech.seed, "warnings": speech.warnings}
    return fields | {"segments": [asdict(cue) for cue in speech.cues]} | words_field(output)


def words_field(output: SpeechOutput) -> Json:
    return {"words": listed(output.speech.words)} if output.speech.timer else {}


def listed(words: Iterable[Word]) -> list[Json]:
    return [vars(word) for word in words]


def as_text(audio: bytes) -> str:
    return base64.b64encode(audio).decode()


def event(type: str, **fields: Any) -> bytes:
    return f"data: {json.dumps({'type': type, **fields})}\n\n".encode()
