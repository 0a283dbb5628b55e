"""Turns a request's text into what is said and where it pauses."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from vllm_omni_chatterbox.text.clean import markdown_paragraphs, plain_paragraphs
from vllm_omni_chatterbox.text.split import is_speakable, split, weigh
from vllm_omni_chatterbox.text.spoken import spell_out

SENTENCE_PAUSE = 0.1
PARAGRAPH_PAUSE = 0.4
DEFAULT_PAUSE = 0.5
LONGEST_PAUSE = 60.0
MOST_SILENCE = 3600.0

Splitting = Literal["auto", "sentences", "none"]

_PAUSE_TAG = re.compile(r"\[pause(?:\s*[:=]([^\[\]]{0,30}))?\]", re.IGNORECASE)
_DURATION = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*(ms|s|)\s*", re.IGNORECASE)
_OPEN_PARAGRAPH_END = re.compile(r"(?<=\w)\n")


@dataclass(frozen=True)
class Segment:
    text: str  # as a reader sees it
    spoken: str


@dataclass(frozen=True)
class Pause:
    seconds: float


Line = Segment | Pause


def write_script(text: str, language: str, *, normalize: bool = True, splitting: Splitting = "auto") -> list[Line]:
    """Empty if nothing in `text` can be said."""
    paragraphs = markdown_paragraphs(text) if normalize else plain_paragraphs(text)
    script: list[Line] = []
    for index, part in enumerate(_PAUSE_TAG.split(paragraphs)):
        if index % 2:
            script.append(Pause(_seconds(part)))
            continue
        part, gap = part.strip(), None
        for piece in [part] if splitting == "none" else split(part, language, each_sentence=splitting == "sentences"):
            spoken = " ".join(_OPEN_PARAGRAPH_END.sub(". ", piece.strip()).split())
            if is_speakable(spoken := spell_out(spoken, language) if normalize else spoken):
                script += [Pause(gap)] if gap else []
                script.append(Segment(" ".join(piece.split()), spoken))
                gap = pause_after(piece)
    if sum(line.seconds for line in script if isinstance(line, Pause)) > MOST_SILENCE + len(text) * SENTENCE_PAUSE:
        raise ValueError(f"its pauses add up to more than {MOST_SILENCE:.0f} s")
    return script


def pause_after(piece: str) -> float:
    return PARAGRAPH_PAUSE if piece.endswith("\n") else SENTENCE_PAUSE


def longest_seconds(spoken: str) -> float:
    """Speech that runs longer has lost its place. It allows for a third of the usual 15 letters a second."""
    return 3 + math.ceil(weigh(spoken) / 5)


def _seconds(duration: str | None) -> float:
    if duration is None:
        return DEFAULT_PAUSE
    if not (match := _DURATION.fullmatch(duration)):
        raise ValueError(f"[pause:{duration}] is no duration; write [pause:1.5s], [pause:500ms] or [pause]")
    seconds = float(match[1]) / (1000 if match[2].lower() == "ms" else 1)
    if seconds > LONGEST_PAUSE:
        raise ValueError(f"[pause:{duration}] is longer than {LONGEST_PAUSE:.0f} s")
    return seconds
