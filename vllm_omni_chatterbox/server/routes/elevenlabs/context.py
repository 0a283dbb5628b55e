"""A context of ElevenLabs' WebSockets: one stream of text, and the audio and timings that answer it."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from itertools import pairwise

from vllm_omni_chatterbox.server.http import sockets
from vllm_omni_chatterbox.server.http.framing import Json, as_text
from vllm_omni_chatterbox.server.http.live_text import LiveText
from vllm_omni_chatterbox.server.http.trace import Trace
from vllm_omni_chatterbox.server.routes.elevenlabs.characters import CharacterTimer
from vllm_omni_chatterbox.server.routes.elevenlabs.request import TheirRequest, with_pause_tags
from vllm_omni_chatterbox.server.service import Service
from vllm_omni_chatterbox.synthesis.live import Flush

MOST_WARNINGS = 50


@dataclass(frozen=True)
class SharedSocket:
    """What the contexts of one WebSocket share."""

    service: Service
    send: Callable[[Json], Awaitable[None]]
    new_trace: Callable[[], Trace]
    inactivity_timeout: float
    auto_mode: bool  # each message holds whole sentences
    sync_alignment: bool  # times count from the context's start, and not from the end of the last ones sent


class Context:
    """It holds a place in the queue only while it has something to say."""

    def __init__(self, connection: SharedSocket, label: Json, request: TheirRequest) -> None:
        """`label` goes into each of its messages."""
        self.request = request
        self.has_timed_out = False
        self._connection, self._label = connection, label
        self._text, self._interrupted = LiveText(), asyncio.Event()
        self._has_unflushed_text, self._ends_in_space = False, True
        self._inactivity: asyncio.TimerHandle | None = None
        self._trace: Trace | None = None  # while it speaks
        self._warnings = dict.fromkeys(request.warnings)
        self._seconds, self._milliseconds_timed = 0.0, 0
        self.keep_alive()

    @property
    def is_open(self) -> bool:
        return not self._text.finished.is_set()

    def keep_alive(self) -> None:
        if self._inactivity:
            self._inactivity.cancel()
        self._inactivity = asyncio.get_running_loop().call_later(self._connection.inactivity_timeout, self._time_out)

    def use(self, request: TheirRequest) -> None:
        """Speech that is under way keeps the settings that it began with."""
        if self._trace and request.request != self.request.request:
            self._warn(["new settings had no effect on the speech that was under way"])
        self.request = request
        self._warn(request.warnings)

    def add(self, text: str) -> None:
        if not text or (text == " " and self._ends_in_space):  # which only keeps the context alive
            return
        self._text.add(text)
        self._has_unflushed_text |= not text.isspace()
        self._ends_in_space = text.endswith(" ")
        if self._connection.auto_mode:
            self._release(Flush.SENTENCES)

    def flush(self) -> None:
        if self._has_unflushed_text:
            self._release(Flush.ALL)
        self._has_unflushed_text = False

    def close(self) -> None:
        """Flushed text is spoken to its end. Closing in mid-text, or a second time, is how a client interrupts."""
        if self._has_unflushed_text or not (self.is_open or self.has_timed_out):
            if self._trace:
                self._trace.outcome = "cancelled"
            self._warn(["the context was closed before all of its text was spoken"])
            self._interrupted.set()
        self._text.finish()

    async def run(self) -> None:
        """Speaks until it is closed, and then sends its final message."""
        try:
            await sockets.until_one_ends(self._speak_all(), self._interrupted.wait())
        finally:
            if self._inactivity:
                self._inactivity.cancel()
        await self._connection.send({"audio": None, "isFinal": True, "warnings": list(self._warnings), **self._label})

    def _warn(self, warnings: list[str]) -> None:
        self._warnings |= dict.fromkeys(warnings[: MOST_WARNINGS - len(self._warnings)])

    def _release(self, extent: Flush) -> None:
        if not self._ends_in_space:  # clients know the end of a word by its space, and the next text must not join it
            self._text.add(" ")
            self._ends_in_space = True
        self._text.flush(extent)

    def _time_out(self) -> None:
        if self.is_open and self._trace is None:  # or else the clock starts again when the speech has ended
            self.has_timed_out = True
            self._text.finish()

    async def _speak_all(self) -> None:
        while await self._text.has_more():
            self._trace = self._connection.new_trace()
            async with sockets.queued(self._connection.service.queue, self._trace):
                await self._speak(self._trace)
            self._trace, self._has_unflushed_text = None, self._has_unflushed_text and self._text.has_words
            self.keep_alive()

    async def _speak(self, trace: Trace) -> None:
        timer = CharacterTimer()

        async def pieces() -> AsyncGenerator[str | Flush, None]:
            async for piece in self._text.arriving(trace):
                if isinstance(piece, str):
                    timer.add(piece)
                yield with_pause_tags(piece) if isinstance(piece, str) else piece

        output = await self.request.accept(self._connection.service, pieces(), trace, timed=True)
        async with aclosing(output.parts()) as parts:
            async for part in parts:
                if isinstance(part, bytes):
                    await self._send(part, None)
                else:
                    timer.place(part, output.speech.cues)
                    await self._send_times(*timer.take())
        timer.place_the_rest(output.seconds)
        await self._send_times(*timer.take())
        self._seconds += output.seconds
        self._warn(output.speech.warnings)

    async def _send_times(self, characters: str, edges: list[float]) -> None:
        if not characters:
            return
        times = [round(1000 * (self._seconds + edge)) for edge in edges]
        origin, self._milliseconds_timed = 0 if self._connection.sync_alignment else self._milliseconds_timed, times[-1]
        alignment = {
            "chars": list(characters),
            "charStartTimesMs": [time - origin for time in times[:-1]],
            "charDurationsMs": [end - start for start, end in pairwise(times)],
        }
        await self._send(b"", alignment)

    async def _send(self, audio: bytes, alignment: Json | None) -> None:
        fields = {"audio": as_text(audio), "isFinal": None, "alignment": alignment, "normalizedAlignment": alignment}
        await self._connection.send(fields | self._label)
