"""Reads SubRip and WebVTT."""

import re

from vllm_omni_chatterbox.documents.contents import Chapter
from vllm_omni_chatterbox.text.documents import read_document
from vllm_omni_chatterbox.text.subtitles import clock

LATEST_HOUR = 24

_TIME = r"(?:\d{1,4}:)?\d{1,2}:\d{1,2}(?:[.,]\d{1,6})?"
_TIMES = re.compile(rf"[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME})(?:\s.*)?")
_ARROW_LINE = re.compile(r"(?m)^(?:[ \t]*\d+[ \t]*\n)?([ \t]*-?\d+:[^\n]*?-->.*)$")
_SPEAKER = re.compile(r"<v(?:\.[\w.-]*)? ([^<>\[\]]{1,100})>")


def read_subtitles(text: str, *, speakers: bool = False) -> Chapter:
    """SubRip or WebVTT. With `speakers`, WebVTT's `<v NAME>` changes the voice."""
    pieces = _ARROW_LINE.split("\n".join(text.splitlines()))
    timed = []
    for line, below in zip(pieces[1::2], pieces[2::2], strict=True):
        if not (times := _TIMES.fullmatch(line)):
            raise ValueError(f"{line.strip()[:60]!r} is not a subtitle's times, such as 00:00:01,000 --> 00:00:03,000")
        start, end = map(_seconds, times.groups())
        if not start < end <= LATEST_HOUR * 3600:
            cause = "does not end after it starts" if end <= start else f"ends after the limit of {LATEST_HOUR} hours"
            raise ValueError(f"the subtitle at {clock(start)} {cause}")
        below = _SPEAKER.sub(r"[voice:\1]", below) if speakers else below
        timed.append((read_document(f"0:00.0 --> 0:01.0{below}".encode(), "one.srt"), (start, end)))
    if not timed:
        raise ValueError("--timed needs subtitles, and no line has times such as 00:00:01,000 --> 00:00:03,000")
    return Chapter("", "", tuple(sorted(timed, key=lambda cue: cue[1])))


def _seconds(time: str) -> float:
    return sum(float(part) * 60**power for power, part in enumerate(reversed(time.replace(",", ".").split(":"))))
