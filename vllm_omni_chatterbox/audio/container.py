"""Finished files: a chosen bit rate and sample rate, with tags, chapters and a cover."""

import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import IO, Any, cast

import av
import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.encode import Encoder, to_pcm
from vllm_omni_chatterbox.audio.formats import FORMATS, Format, format_of

# MP4 is finished by seeking back, so a server cannot stream it.
MP4_FORMATS = {name: Format("audio/mp4", "mp4", "aac", 64_000) for name in ("m4b", "m4a")}
FILE_FORMATS = FORMATS | MP4_FORMATS
WITH_COVER = ("mp3", "mp4", "flac")
LONGEST_COVER_SIDE = 2400
OPUS_RATES = (8000, 16000, 24000, 48000)
_MP3_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_FULL_RATE_MP3_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)


@dataclass(frozen=True)
class Encoding:
    format: str
    rate: int
    bit_rate: int | None = None  # None is the format's own

    def __post_init__(self) -> None:
        """An encoder would change a bit rate that it cannot make, and not say so."""
        if self.format == "opus" and self.rate not in OPUS_RATES:
            raise ValueError(f"opus takes a sample rate of {', '.join(map(str, OPUS_RATES))}")
        if self.bit_rate is None:
            return
        if not self.is_lossy:
            raise ValueError(f"{self.format} has no bit rate to choose; use mp3, m4b, aac or opus")
        allowed = self._kilobits()
        if self.bit_rate / 1000 not in allowed:
            listed = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else ", ".join(map(str, allowed))
            raise ValueError(f"{self.format} at {self.rate} Hz takes a bit rate of {listed} kbit/s")

    @property
    def is_lossy(self) -> bool:
        return FILE_FORMATS[self.format].bit_rate is not None

    def _kilobits(self) -> Sequence[int]:
        if self.format == "mp3":
            return _FULL_RATE_MP3_KILOBITS if self.rate >= 32000 else _MP3_KILOBITS[: 8 if self.rate < 16000 else None]
        return range(8, 1 + (256 if self.format == "opus" else 6 * self.rate // 1000))


@dataclass(frozen=True)
class Cover:
    jpeg: bytes
    width: int
    height: int


@dataclass(frozen=True)
class Mark:
    """A chapter, in seconds."""

    title: str
    start: float
    end: float


@dataclass(frozen=True)
class Labels:
    """What a player shows. A format leaves out what it has no place for."""

    tags: Mapping[str, str] = field(default_factory=dict)  # by FFmpeg's names
    chapters: Sequence[Mark] = ()
    cover: Cover | None = None


def file_format_of(path: Path) -> str:
    if (suffix := path.suffix.lower()[1:]) in MP4_FORMATS:
        return suffix
    try:
        return format_of(path)
    except ValueError as error:
        raise ValueError(f"{error}, .m4b, .m4a, or in / for a folder of chapters") from None


def read_cover(data: bytes) -> Cover:
    """As a plain JPEG, which every player shows."""
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=("JPEG", "PNG", "GIF", "WEBP")) as image:
            if (image.format, image.mode) == ("JPEG", "RGB") and max(image.size) <= LONGEST_COVER_SIDE:
                return Cover(data, *image.size)
            image.thumbnail((LONGEST_COVER_SIDE, LONGEST_COVER_SIDE))
            flat = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except (OSError, SyntaxError, Image.DecompressionBombError) as error:
        raise ValueError("it is not a JPEG, PNG, GIF or WebP picture") from error
    flat.convert("RGB").save(file := io.BytesIO(), "JPEG", quality=90)
    return Cover(file.getvalue(), *flat.size)


def write_file(file: IO[bytes], blocks: Iterable[Samples], encoding: Encoding, labels: Labels) -> None:
    encoder = open_encoder(file, encoding, labels)
    for block in blocks:
        encoder.write(block)
    encoder.close()


def open_encoder(file: IO[bytes], encoding: Encoding, labels: Labels) -> "Encoder | Container":
    is_plain = encoding.format in FORMATS and encoding.bit_rate is None and labels == Labels()
    if is_plain or FILE_FORMATS[encoding.format].codec is None:
        return Encoder(file, encoding.format, encoding.rate)
    return Container(file, encoding, labels)


class Container:
    def __init__(self, file: IO[bytes], encoding: Encoding, labels: Labels) -> None:
        format = FILE_FORMATS[encoding.format]
        self._rate, self._position = encoding.rate, 0
        # More players read ID3 2.3 than 2.4. Only FFmpeg's general MP4 muxer accepts a cover through PyAV.
        options = {"fflags": "+bitexact", "id3v2_version": "3", "brand": f"{encoding.format.upper():4}"}
        self._container = av.open(file, "w", format=format.container, container_options=options)
        self._stream = cast(
            av.AudioStream, self._container.add_stream(str(format.codec), rate=self._rate, layout="mono")
        )
        if bit_rate := encoding.bit_rate or format.bit_rate:
            self._stream.bit_rate = bit_rate
        if format.codec == "aac":  # on speech it is three times as quick as the default, and overshoots peaks less
            self._stream.codec_context.options = {"aac_coder": "fast"}
        self._container.metadata.update(labels.tags)
        if format.container == "mp4":
            self._stream.metadata["language"] = labels.tags.get("language", "und")
            self._container.metadata.update({"media_type": "2"} if encoding.format == "m4b" else {})  # an audiobook
        self._container.set_chapters([_chapter(*each) for each in enumerate(labels.chapters)])
        if labels.cover and format.container in WITH_COVER:
            self._add_cover(labels.cover)

    def write(self, samples: Samples) -> None:
        if len(samples):
            frame = av.AudioFrame.from_ndarray(np.frombuffer(to_pcm(samples), "<i2")[None], format="s16", layout="mono")
            frame.sample_rate, frame.pts = self._rate, self._position
            self._container.mux(self._stream.encode(frame))
            self._position += len(samples)

    def close(self) -> None:
        self._container.mux(self._stream.encode(None))
        self._container.close()

    def _add_cover(self, cover: Cover) -> None:
        stream: Any = self._container.add_stream("mjpeg")
        stream.width, stream.height, stream.pix_fmt = cover.width, cover.height, "yuvj420p"
        stream.disposition = av.stream.Disposition.attached_pic
        stream.metadata["comment"] = "Cover (front)"
        packet = av.Packet(cover.jpeg)
        packet.stream, packet.pts, packet.dts = stream, 0, 0
        self._container.mux(packet)


def _chapter(index: int, mark: Mark) -> Any:
    times = {"start": round(1000 * mark.start), "end": round(1000 * mark.end), "time_base": Fraction(1, 1000)}
    return {"id": index + 1, "metadata": {"title": mark.title}, **times}
