"""Subtitle files."""

import html
from collections.abc import Iterable, Iterator

SUFFIXES = (".srt", ".vtt")


def subtitles(cues: Iterable[tuple[str, float, float]], suffix: str) -> Iterator[str]:
    """Blocks of text, from each cue's words, start and end."""
    is_vtt = suffix.lower() == ".vtt"
    if is_vtt:
        yield "WEBVTT\n\n"
    for number, (text, start, end) in enumerate(cues, 1):
        times = " --> ".join(_timestamp(seconds, "." if is_vtt else ",") for seconds in (start, end))
        yield f"{number}\n{times}\n{html.escape(text, quote=False) if is_vtt else text.replace('-->', '->')}\n\n"


def clock(seconds: float) -> str:
    return _timestamp(seconds, ".")[:-4]


def _timestamp(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
