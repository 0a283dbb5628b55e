"""Puts Arabic and Hebrew in reading order. PDFium's own order turns ligatures round, and breaks at vowel marks."""

import bisect
import unicodedata
from collections.abc import Callable, Iterator
from typing import NamedTuple

import regex

RIGHT_TO_LEFT = regex.compile(r"[\p{Arabic}\p{Hebrew}](?<!\d)")
_LEFT_TO_RIGHT = regex.compile(r"[\p{Latin}\d](?:[^\p{Arabic}\p{Hebrew}]{0,3}?[\p{Latin}\d])*")
_LEAST_SPACE = 0.12  # in multiples of a letter's height


class Box(NamedTuple):
    left: float
    right: float
    bottom: float
    top: float


class _Glyph(NamedTuple):
    place: int
    character: str
    box: Box


def reading_order(characters: str, box_of: Callable[[int], Box]) -> list[tuple[int, str]]:
    """Each character with its place in `characters`. Spaces are put in anew."""
    rows: list[list[_Glyph]] = [[]]
    last = None
    for place, character in enumerate(characters):
        glyph = _Glyph(place, character, box_of(place))
        if not character.isspace() and not unicodedata.combining(character):
            if last and not last.bottom < (glyph.box.bottom + glyph.box.top) / 2 < last.top:
                rows.append([])
            last = glyph.box
        rows[-1].append(glyph)
    return [each for row in rows for each in (*_ordered(row), (0, " "))]


def _ordered(row: list[_Glyph]) -> Iterator[tuple[int, str]]:
    text = "".join(glyph.character for glyph in row)
    letters = [glyph for glyph in row if not glyph.character.isspace() and not unicodedata.combining(glyph.character)]
    if not letters or 3 * len(RIGHT_TO_LEFT.findall(text)) < len(letters):
        yield from ((glyph.place, glyph.character) for glyph in row)
        return
    letters.sort(key=lambda glyph: (-_middle(glyph), -glyph.place))
    clusters, middles = [[glyph] for glyph in letters], [-_middle(glyph) for glyph in letters]
    marks = {glyph.place: glyph for glyph in row if unicodedata.combining(glyph.character)}
    for mark in marks.values():
        after = bisect.bisect(middles, -_middle(mark))
        near = range(max(0, after - 1), min(len(letters), after + 1))
        clusters[min(near, key=lambda at: abs(middles[at] + _middle(mark)))].append(mark)
    spaced = clusters[:1]
    for before, letter, cluster in zip(letters, letters[1:], clusters[1:], strict=False):
        is_ligature = abs(before.place - letter.place) == 2 and (before.place + letter.place) // 2 in marks
        if before.box.left - letter.box.right > _LEAST_SPACE * (letter.box.top - letter.box.bottom) and not is_ligature:
            spaced.append([letter._replace(character=" ")])
        spaced.append(cluster)
    for run in _LEFT_TO_RIGHT.finditer("".join(cluster[0].character for cluster in spaced)):
        spaced[run.start() : run.end()] = reversed(spaced[run.start() : run.end()])
    # A mark takes its letter's place, since its own is above the line.
    yield from ((cluster[0].place, glyph.character) for cluster in spaced for glyph in cluster)


def _middle(glyph: _Glyph) -> float:
    return (glyph.box.left + glyph.box.right) / 2
