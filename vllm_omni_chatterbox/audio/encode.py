"""Samples to bytes, with one encoder for a whole response."""

import io
import struct
from typing import IO, Any, cast

import av
import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.formats import ALL_FORMATS, Format

UNKNOWN_LENGTH = 0xFFFFFFFF
WAV_HEADER_BYTES = 44
# By default Ogg holds a second of audio back, and every container a buffer.
_PROMPT_WRITES = {"flush_packets": "1", "page_duration": "20000", "fflags": "+bitexact"}


def to_pcm(samples: Samples) -> bytes:
    return (samples * 32768).round().clip(-32768, 32767).astype("<i2").tobytes()


def from_pcm(data: bytes) -> Samples:
    return np.frombuffer(data, "<i2").astype(np.float32) / np.float32(32768)


def encode(samples: Samples, format: str, rate: int) -> bytes:
    encoder = Encoder(file := io.BytesIO(), format, rate)
    encoder.write(samples)
    encoder.close()
    return file.getvalue()


class Encoder:
    """Writes to `sink`. If that can seek, the header gets the true length on `close`."""

    def __init__(self, sink: "IO[bytes] | Pipe", format: str, rate: int, bit_rate: int | None = None) -> None:
        self._sink, self._format, self._rate = sink, format, rate
        self._samples = 0
        self._codec = _Codec(sink, ALL_FORMATS[format], rate, bit_rate) if ALL_FORMATS[format].codec else None
        if format == "wav":
            sink.write(_wav_header(rate, UNKNOWN_LENGTH))

    def write(self, samples: Samples) -> None:
        if self._codec is None:
            self._sink.write(to_pcm(samples))
        elif len(samples):
            self._codec.write(to_pcm(samples), self._samples)
        self._samples += len(samples)

    def close(self) -> None:
        if self._codec is not None:
            self._codec.close()
        elif self._format == "wav" and not isinstance(self._sink, Pipe) and self._sink.seekable():
            self._sink.seek(0)
            self._sink.write(_wav_header(self._rate, 2 * self._samples))


class Pipe:
    """A sink that cannot seek, from which the bytes are taken as they come."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def write(self, data: bytes) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


class _Codec:
    def __init__(self, sink: Any, format: Format, rate: int, bit_rate: int | None) -> None:
        self._rate = rate
        self._container = av.open(sink, "w", format=format.container, container_options=_PROMPT_WRITES)
        self._stream = cast(av.AudioStream, self._container.add_stream(str(format.codec), rate=rate, layout="mono"))
        if format.bit_rate:
            self._stream.bit_rate = bit_rate or format.bit_rate

    def write(self, pcm: bytes, position: int) -> None:
        frame = av.AudioFrame.from_ndarray(np.frombuffer(pcm, "<i2")[None], format="s16", layout="mono")
        frame.sample_rate, frame.pts = self._rate, position
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()


def _wav_header(rate: int, data_bytes: int) -> bytes:
    riff_bytes, data_bytes = (min(size, UNKNOWN_LENGTH) for size in (data_bytes + WAV_HEADER_BYTES - 8, data_bytes))
    fields = (b"RIFF", riff_bytes, b"WAVE", b"fmt ", 16, 1, 1, rate, 2 * rate, 2, 16, b"data", data_bytes)
    return struct.pack("<4sI4s4sIHHIIHH4sI", *fields)
