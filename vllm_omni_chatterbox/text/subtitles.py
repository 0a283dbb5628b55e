"""Subtitle files, cut to what can be read: two lines of 42 characters, shown for 7 s at most."""

import html
import math
from collections.abc import Iterable, Iterator
from itertools import accumulate

import regex

from vllm_omni_chatterbox.text.clean import visible
from vllm_omni_chatterbox.text.split import weigh

SUFFIXES = (".srt", ".vtt")
LINE_CHARACTERS = 42
LONGEST_SECONDS = 7.0

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
# What stays on one line, with the space after it. Only a word longer than a line is broken.
_WORD = regex.compile(
    rf"(?:[\p{{Ps}}\p{{Pi}}]{{0,3}}[{_UNSPACED}][\p{{M}}\p{{Po}}\p{{Pe}}\p{{Pf}}ー]{{0,6}}"
    rf"|[^\s{_UNSPACED}]{{1,{LINE_CHARACTERS}}}?(?=[\s{_UNSPACED}]|(?<=—)\w|$)|\S{{1,{LINE_CHARACTERS}}}) ?"
)
_STOP = regex.compile(r"""[.!?…,;:—。！？，、；：،؟।]["'”’»」』)\]]* ?$""")
_MARKUP = regex.compile(r"<(?=[^>]*>)|\{(?=[^}]*\})|\\(?=[Nnh])")
_TO_FULL_WIDTH = 0xFEE0
_STOP_LETTERS = 4  # a speaker rests at a stop for about as long as these take
_STOP_WORTH = 0.25  # how far from the middle, as a share of the whole, a stop is still the better place to cut

TimedText = tuple[str, float, float]


def subtitles(cues: Iterable[TimedText], suffix: str) -> Iterator[str]:
    """Blocks of text, from each cue's words, start and end."""
    is_vtt = suffix.lower() == ".vtt"
    if is_vtt:
        yield "WEBVTT\n\n"
    for number, (text, start, end) in enumerate((each for cue in cues for each in captions(*cue)), 1):
        times = " --> ".join(_timestamp(seconds, "." if is_vtt else ",") for seconds in (start, end))
        yield f"{number}\n{times}\n{html.escape(text, quote=False) if is_vtt else _inert(text)}\n\n"


def captions(text: str, start: float, end: float) -> Iterator[TimedText]:
    """They share the cue's time by how long their words take to say."""
    if words := _WORD.findall(" ".join(visible(text).split())):
        weights = [0.0, *accumulate(weigh(word) + _STOP_LETTERS * bool(_STOP.search(word)) for word in words)]
        yield from _cut(words, [start + (end - start) * weight / weights[-1] for weight in weights])


def clock(seconds: float) -> str:
    return _timestamp(seconds, ".")[:-4]


def _inert(text: str) -> str:
    """SubRip cannot escape, so a sign that would begin markup gives way to its full-width twin."""
    return _MARKUP.sub(lambda sign: chr(ord(sign[0]) + _TO_FULL_WIDTH), text.replace("-->", "->"))


def _cut(words: list[str], times: list[float]) -> Iterator[TimedText]:
    """`times` are those of each word's start, and of the last one's end."""
    seconds, length = times[-1] - times[0], sum(map(len, words))
    if (seconds <= LONGEST_SECONDS or len(words) == 1) and (lines := _lines(words)):
        yield lines, times[0], min(times[-1], times[0] + LONGEST_SECONDS)
        return
    count = max(2, math.ceil(seconds / LONGEST_SECONDS), math.ceil(length / (2 * LINE_CHARACTERS)))
    at = _best_break(words, range(1, len(words)), length * (count // 2) / count, _STOP_WORTH * 2 * length / count)
    yield from _cut(words[:at], times[: at + 1])
    yield from _cut(words[at:], times[at:])


def _lines(words: list[str]) -> str | None:
    """None if they do not fit in two."""
    whole = "".join(words).rstrip()
    if len(whole) <= LINE_CHARACTERS:
        return whole
    if len(whole) > 2 * LINE_CHARACTERS + 1:
        return None
    halves = {at: ("".join(words[:at]).rstrip(), "".join(words[at:]).rstrip()) for at in range(1, len(words))}
    fitting = [at for at, lines in halves.items() if max(map(len, lines)) <= LINE_CHARACTERS]
    return "\n".join(halves[_best_break(words, fitting, len(whole) / 2, _STOP_WORTH * len(whole))]) if fitting else None


def _best_break(words: list[str], places: Iterable[int], ideal: float, stop_worth: float) -> int:
    offsets = [0, *accumulate(map(len, words))]
    return min(places, key=lambda at: abs(offsets[at] - ideal) - stop_worth * bool(_STOP.search(words[at - 1])))


def _timestamp(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"
