"""Cuts text into pieces that the talker can say in one breath."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise

import regex
import sentencex

BUDGET = 300  # Turbo loses words past about 350 characters
LEAST = 20  # alone, a shorter piece invites babble
LEAST_SENTENCE = 10

_CLOSERS = r"""["'”’»」』）)\]]*"""
_ABBREVIATION = r"\b(?:\w|\p{Lu}\p{Ll}{1,3})"
STOP = regex.compile(rf"(?:(?<!{_ABBREVIATION})\.|[!?…]){_CLOSERS}\s+|[。！？।॥؟۔]+{_CLOSERS}\s*")
CLAUSE = regex.compile(rf"[,;:،؛]{_CLOSERS}\s+|[，、；：—]{_CLOSERS}\s*|\s[-–]\s+")
WORD = regex.compile(r"\s+")
_GRAPHEME = regex.compile(r"\X")
_TAG = regex.compile(r"\[[\w :=.]{1,24}\]")
# How long a character takes to say, against a Latin letter. A digit stands for its words.
_WEIGHTS = (
    (regex.compile(r"\d"), 6.0),
    (regex.compile(r"\p{Han}"), 3.0),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]"), 2.0),
    (regex.compile(r"(?=\p{L})[\p{Arabic}\p{Hebrew}\p{Devanagari}]"), 1.5),
)


def weigh(text: str) -> float:
    """The length of `text` in Latin letters' worth of speech."""
    return sum(map(_weigh_character, text))


def is_speakable(text: str) -> bool:
    return any(map(str.isalnum, text))


def sentence_ends(text: str, language: str) -> list[int]:
    """Offsets at which a new sentence begins."""
    ends, position = [], 0
    for sentence in filter(None, map(str.strip, sentencex.segment(language, text))):
        if (start := text.find(sentence, position)) < 0:
            continue
        if position:
            ends.append(start)
        position = start + len(sentence)
    return ends


def split(text: str, language: str, *, budget: int = BUDGET, each_sentence: bool = False) -> Iterator[str]:
    """Pieces that join to `text` again. A line is a paragraph, and a paragraph begins a piece.

    A piece holds as many sentences as fit the budget. Where none ends in reach it is cut at a
    clause, then at a word, then anywhere.
    """
    weights = [0.0, *accumulate(map(_weigh_character, text))]
    in_tags = {index for tag in _TAG.finditer(text) for index in range(tag.start() + 1, tag.end())}
    paragraphs = [match.end() for match in regex.finditer("\n", text)]
    sentences = sorted(
        paragraphs
        + [
            start + end
            for start, stop in pairwise([0, *paragraphs, len(text)])
            for end in sentence_ends(text[start:stop], language)
        ]
    )
    # The segmenter keeps a quotation whole, however long, so plain stops are the next choice.
    sentences = [end for end in sentences if end not in in_tags]
    ranked = [sentences] + [
        [match.end() for match in pattern.finditer(text) if match.end() not in in_tags]
        for pattern in (STOP, CLAUSE, WORD, _GRAPHEME)
    ]
    wanted, least = (sentences, LEAST_SENTENCE) if each_sentence else (paragraphs, LEAST)

    start = 0
    while start < len(text):
        reach = max(start + 1, bisect_right(weights, weights[start] + budget) - 1)
        first = bisect_right(weights, weights[start] + least)
        last = min(reach, bisect_right(weights, weights[-1] - least) - 1)
        if cuts := _between(wanted, first, last):
            end = cuts[0]
        elif reach == len(text):
            end = reach
        else:
            end = next((cuts[-1] for rank in ranked if (cuts := _between(rank, first, last))), reach)
        yield text[start:end]
        start = end


def _between(offsets: list[int], first: int, last: int) -> list[int]:
    return offsets[bisect_left(offsets, first) : bisect_right(offsets, last)]


@lru_cache(maxsize=8192)
def _weigh_character(character: str) -> float:
    return next((weight for pattern, weight in _WEIGHTS if pattern.match(character)), 1.0)
