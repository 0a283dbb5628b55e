"""A request's audio as bytes, in the format and at the rate that it asked for. Every route sends these."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Self

from vllm_omni_chatterbox.audio.encode import Encoder, Pipe
from vllm_omni_chatterbox.audio.formats import ALL_FORMATS, OPUS_RATES, TELEPHONE_FORMATS, TELEPHONE_RATE
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE, SAMPLES_PER_TOKEN
from vllm_omni_chatterbox.server.http.trace import Trace
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.synthesis.runaways import raise_if_cut_short
from vllm_omni_chatterbox.synthesis.words import Word

FILE_BYTES_IN_MEMORY = 4 * 2**20
BLOCK_BYTES = 3 * 2**16  # a multiple of 3, so that blocks in base64 can be joined
PART_SAMPLES = SAMPLE_RATE  # some clients refuse a long line
BARE_PART_SAMPLES = 8 * SAMPLE_RATE  # plain samples with nothing around them; each part costs a write

_encoders = ThreadPoolExecutor(thread_name_prefix="encoder")  # their own, so that no slow job holds up a stream


@dataclass(frozen=True)
class Delivery:
    format: str
    whole: bool
    rate: int
    bit_rate: int | None = None

    @classmethod
    def of(cls, format: str, whole: bool, rate: int | None, bit_rate: int | None = None) -> Self:
        rate = rate or (TELEPHONE_RATE if format in TELEPHONE_FORMATS else SAMPLE_RATE)
        if format == "opus" and rate not in OPUS_RATES:
            raise InvalidRequest("sample_rate", "opus takes 8000, 16000, 24000 or 48000")
        return cls(format, whole, rate, bit_rate)

    @property
    def media_type(self) -> str:
        return ALL_FORMATS[self.format].media_type


class SpeechOutput:
    def __init__(self, speech: Speech, delivery: Delivery, trace: Trace) -> None:
        self.speech, self.delivery, self._trace = speech, delivery, trace
        self.length: int | None = None  # of a whole file, known from its first part on
        self.fails_if_cut_short = True  # unless the reply has a better way to say that a segment ran away
        self.is_bare = False  # its bytes are a reply's whole body
        self._samples = 0

    def parts(self) -> AsyncGenerator[bytes | list[Word], None]:
        """The bytes and, if they were asked for, each segment's words."""
        return self.speech.with_words(self.audio())

    def parts_and_end(self) -> AsyncGenerator[bytes | list[Word] | None, None]:
        """As `parts`, with None after the last bytes. The last words may come later."""

        async def marked() -> AsyncGenerator[bytes | None, None]:
            async with aclosing(self.audio()) as audio:
                async for part in audio:
                    yield part
            yield None

        return self.speech.with_words(marked())

    def audio(self) -> AsyncGenerator[bytes, None]:
        return self._file() if self.delivery.whole else self._stream()

    @property
    def seconds(self) -> float:
        """Of the audio so far."""
        return self._samples / SAMPLE_RATE

    def usage(self) -> dict[str, int]:
        read, spoken = self.speech.input_tokens, self._samples // SAMPLES_PER_TOKEN
        return {"input_tokens": read, "output_tokens": spoken, "total_tokens": read + spoken}

    async def _stream(self) -> AsyncGenerator[bytes, None]:
        pipe = Pipe()
        async with aclosing(self._encode(self._encoder(pipe))) as steps:
            async for _ in steps:
                if part := pipe.take():
                    yield part

    async def _file(self) -> AsyncGenerator[bytes, None]:
        with SpooledTemporaryFile(FILE_BYTES_IN_MEMORY) as file:
            async with aclosing(self._encode(self._encoder(file))) as steps:
                async for _ in steps:
                    pass
            self.length = file.seek(0, 2)
            file.seek(0)
            while part := file.read(BLOCK_BYTES):
                yield part
                await asyncio.sleep(0)

    def _encoder(self, sink: IO[bytes] | Pipe) -> Encoder:
        return Encoder(sink, self.delivery.format, self.delivery.rate, self.delivery.bit_rate, source_rate=SAMPLE_RATE)

    async def _encode(self, encoder: Encoder) -> AsyncGenerator[None, None]:
        """It yields whenever the encoder may have written."""
        # Plain samples take less time than the hop to a thread would.
        is_plain = self.delivery.rate == SAMPLE_RATE and not ALL_FORMATS[self.delivery.format].codec
        size = BARE_PART_SAMPLES if is_plain and self.is_bare else PART_SAMPLES
        async with aclosing(self._trace.measured(self.speech)) as chunks:
            async for chunk in chunks:
                self._samples += len(chunk)
                for start in range(0, len(chunk), size):
                    if is_plain:
                        encoder.write(chunk[start : start + size])
                    else:
                        await asyncio.wrap_future(_encoders.submit(encoder.write, chunk[start : start + size]))
                    yield
        encoder.close()
        yield
        if self.fails_if_cut_short:
            raise_if_cut_short(self.speech.cues)
