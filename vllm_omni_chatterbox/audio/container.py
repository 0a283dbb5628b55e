"""What a file holds beside its audio: tags, chapter marks and a cover."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import av

WITH_COVER = ("mp3", "mp4", "flac")
LONGEST_COVER_SIDE = 2400
# ID3 counts its chapters in a byte, and an Ogg comment numbers them with three digits.
MOST_MARKS = {"mp3": 255, "opus": 1000}
MOST_NERO_MARKS = 255  # the second list in an MP4, beside QuickTime's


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


def muxer_options(format: str, labels: Labels) -> dict[str, str]:
    # More players read ID3 2.3 than 2.4. Only FFmpeg's general MP4 muxer accepts a cover through PyAV.
    options = {"id3v2_version": "3", "brand": f"{format.upper():4}"}
    return options | ({"movflags": "+disable_chpl"} if len(labels.chapters) > MOST_NERO_MARKS else {})


def add_labels(container: av.container.OutputContainer, format: str, labels: Labels) -> None:
    """Call it when the audio's stream has been added, and before any of its samples."""
    muxer = container.format.name
    container.metadata.update(labels.tags)
    if muxer == "mp4":
        container.streams[0].metadata["language"] = labels.tags.get("language", "und")
        container.metadata.update({"media_type": "2"} if format == "m4b" else {})  # an audiobook
    if muxer == "ogg":  # FFmpeg's own comments round the seconds, and then add the fraction again
        for index, mark in enumerate(labels.chapters):
            container.metadata.update({f"CHAPTER{index:03}": _time(mark.start), f"CHAPTER{index:03}NAME": mark.title})
    else:
        container.set_chapters([_chapter(*each) for each in enumerate(labels.chapters)])
    if labels.cover and muxer in WITH_COVER:
        stream: Any = container.add_stream("mjpeg")
        stream.width, stream.height, stream.pix_fmt = labels.cover.width, labels.cover.height, "yuvj420p"
        stream.disposition = av.stream.Disposition.attached_pic
        stream.metadata["comment"] = "Cover (front)"
        packet = av.Packet(labels.cover.jpeg)
        packet.stream, packet.pts, packet.dts = stream, 0, 0
        container.mux(packet)


def _time(seconds: float) -> str:
    minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"


def _chapter(index: int, mark: Mark) -> Any:
    times = {"start": round(1000 * mark.start), "end": round(1000 * mark.end), "time_base": Fraction(1, 1000)}
    return {"id": index + 1, "metadata": {"title": mark.title}, **times}
