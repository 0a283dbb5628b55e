"""Cuts a document into chapters at its headings: those that it marks, or else lines that look like them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from vllm_omni_chatterbox.documents.numbering import value_of
from vllm_omni_chatterbox.text.split import is_speakable
from vllm_omni_chatterbox.text.tags import PAUSE_TAG, VOICE_TAG

LONGEST_HEADING = 160
SHORT_LINE = 50  # wrapped prose has longer ones
_DIVISION = (
    "chapter|part|book|volume|act|scene|canto|stave|letter|kapitel|teil|buch|chapitre|partie|livre|cap[ií]tulo|parte"
    "|libro|livro|capitolo|hoofdstuk|rozdział|глава|часть"
)
_NUMBER_WORD = (
    "(?:twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|one|two|three|four|five|six|seven|eight|nine|ten|eleven"
    "|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen|first|second|third|last|premier|primero|primeiro|primo)"
)
_NUMBER = rf"(?:\d{{1,4}}|(?-i:[IVXLC]{{1,9}})|(?:the )?{_NUMBER_WORD}(?:[ -]{_NUMBER_WORD})?)"
_UNNUMBERED = "prologue|epilogue|preface|foreword|afterword|introduction|prolog|epilog|vorwort|pr[oó]logo|ep[ií]logo"
# A name may follow the number, but not the rest of a sentence: "Chapter 3 was the hardest."
HEADING = regex.compile(
    rf"(?P<key>(?!(?-i:\p{{Ll}}))(?:(?:{_DIVISION}) {_NUMBER}|\d{{1,4}}\. (?:{_DIVISION})|{_UNNUMBERED})\b"
    r"|第[\d〇零一二三四五六七八九十百千两]{1,8}[章回卷部])"
    r"(?:\.?|(?: ?[:—–-]|\.) ?\S.*| (?-i:[^\p{Ll}]).*)",
    regex.IGNORECASE,
)
_HOLDS_CHAPTERS = regex.compile(rf"(?:part|book|volume|teil|buch|partie|livre|parte|libro) {_NUMBER}\b", regex.I)
_NUMBERED = regex.compile(r"(?P<number>\d{1,3}|[IVXLC]{1,9})(?:\.?|(?:\.| ?[:—–-]) (?P<name>[^\p{Ll}].*[^.,;:]))")
_TAG = regex.compile(f"{PAUSE_TAG}|{VOICE_TAG}")


@dataclass(frozen=True)
class Heading:
    title: str
    level: int
    start: int  # in lines
    end: int


@dataclass(frozen=True)
class Division:
    title: str | None  # of the whole
    chapters: list[tuple[str, slice]]  # each one's title and lines
    unmarked: list[Heading]  # the headings that were found by their looks


def divide(lines: Sequence[str], marked: list[Heading]) -> Division:
    """Headings of the highest level that occurs twice begin chapters. A lone first one above them is the title."""
    marked = [each for each in marked if is_speakable(each.title) and len(each.title) <= LONGEST_HEADING]
    counts, title = Counter(heading.level for heading in marked), None
    if marked and counts[marked[0].level] == 1 and marked[0].level == min(counts):
        title = marked[0].title
    chapter_levels = Counter(heading.level for heading in marked if not _HOLDS_CHAPTERS.match(heading.title))
    depth = min((level for level, count in chapter_levels.items() if count > 1), default=0)
    headings, unmarked = [each for each in marked if each.level <= depth], []
    if not headings:
        titles = [plain_title(line) if len(line) <= 2 * LONGEST_HEADING else line.strip() for line in lines]
        unmarked = list(_named_headings(titles))
        if sum(any(map(str.isdecimal, each.title)) or " " in each.title for each in unmarked) < 2:
            unmarked = sorted({*unmarked, *_numbered_headings(titles, lines)}, key=lambda each: each.start)
        headings = unmarked or marked
    # A title with nothing under it belongs to the chapter that follows.
    starts, names, pending = [0], [title or ("Opening" if headings else "")], 0
    for heading in headings:
        if is_speakable(_TAG.sub("", "".join(lines[pending : heading.start])).replace(title or "", "", 1)):
            starts.append(heading.start)
            names.append(heading.title)
        else:
            names[-1] = heading.title
        pending = heading.end
    spans = [slice(*ends) for ends in pairwise([*starts, None])]
    return Division(title, list(zip(names, spans, strict=True)), unmarked)


def plain_title(line: str) -> str:
    return " ".join((_TAG.sub("", line) if "[" in line else line).split())


def _named_headings(lines: list[str]) -> Iterator[Heading]:
    """A line such as "Chapter 3" that no sentence runs into. The chapter's name may have the next line."""
    padded = ["", *lines, "", ""]
    for at, line in enumerate(lines):
        if not 0 < len(line) <= LONGEST_HEADING or not (match := HEADING.fullmatch(line)):
            continue
        before, _, after, beyond = padded[at : at + 4]
        is_bare = line.rstrip(".:") == match["key"]
        if is_bare and not (before or beyond) and 0 < len(after) < SHORT_LINE and after[-1] not in '.!"”。':
            yield Heading(f"{line} {after}", 1, at, at + 2)
        elif not (before or after) or (len(line) < SHORT_LINE and not before[-1:].isalpha()):
            yield Heading(line, 1, at, at + 1)


def _numbered_headings(titles: list[str], lines: Sequence[str]) -> Iterator[Heading]:
    """Lines such as "2. The Storm" or "II." that count up from one, each by itself and with prose below it."""
    filled, padded = [at for at, title in enumerate(titles) if title], ["", *titles, ""]
    numbered = {
        at: match for at in filled if len(titles[at]) < SHORT_LINE and (match := _NUMBERED.fullmatch(titles[at]))
    }
    runs: list[list[int]] = []
    for above, at, below in zip([-1, *filled], filled, filled[1:], strict=False):
        if at not in numbered or padded[at] or padded[at + 2] or titles[below][0].islower():
            continue
        is_list_item = above in numbered or below in numbered or (numbered[at]["name"] and lines[below][:2] == "  ")
        number = value_of(numbered[at]["number"])
        if is_list_item:
            continue
        if run := next((run for run in runs[:-3:-1] if len(run) + 1 == number), None):
            run.append(at)
        elif number == 1:
            runs.append([at])
    return (Heading(titles[at], 1, at, at + 1) for run in runs if len(run) > 1 for at in run)
