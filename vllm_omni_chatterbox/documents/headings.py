"""Finds the chapters of Markdown or plain text by their headings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import regex
from markdown_it import MarkdownIt

from vllm_omni_chatterbox.documents.apparatus import CONTENTS, without_gutenberg
from vllm_omni_chatterbox.documents.contents import Book, Chapter
from vllm_omni_chatterbox.text.markup import without_reasoning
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
_LINE = regex.compile(r"[^\r\n]*(?:\r\n|\r|\n|$)")
_TAG = regex.compile(f"{PAUSE_TAG}|{VOICE_TAG}")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable(["code", "reference"])


@dataclass(frozen=True)
class _Heading:
    title: str
    level: int
    start: int  # in lines
    end: int


def read_text(text: str, *, markdown: bool = True) -> Book:
    """`markdown` says whether the text will be read as such."""
    text, unfinished = without_reasoning(text) if markdown else (text, "")  # a heading in there begins no chapter
    lines = _without_contents(_LINE.findall(without_gutenberg(text)))
    marked, title = list(_marked_headings(lines)), None
    counts = Counter(heading.level for heading in marked)
    if marked and counts[marked[0].level] == 1 and marked[0].level == min(counts):
        title = marked[0].title
    chapter_levels = Counter(heading.level for heading in marked if not _HOLDS_CHAPTERS.match(heading.title))
    depth = min((level for level, count in chapter_levels.items() if count > 1), default=0)
    headings = [each for each in marked if each.level <= depth] or list(_plain_headings(lines)) or marked
    # A title with nothing under it belongs to the chapter that follows.
    starts, names, pending = [0], [title or ("Opening" if headings else "")], 0
    for heading in headings:
        if _has_words(lines[pending : heading.start], title):
            starts.append(heading.start)
            names.append(heading.title)
        else:
            names[-1] = heading.title
        pending = heading.end
    lines.append(unfinished)
    ends = [*starts[1:], len(lines)]
    return Book([Chapter(name, "".join(lines[a:b])) for name, a, b in zip(names, starts, ends, strict=True)], title)


def _has_words(lines: list[str], title: str | None) -> bool:
    text = _TAG.sub("", "".join(lines))
    return is_speakable(text.replace(title or "", "", 1))


def _marked_headings(lines: list[str]) -> Iterator[_Heading]:
    tokens = _MARKDOWN.parse("".join(lines))
    for opening, inline in zip(tokens, tokens[1:], strict=False):
        if opening.type == "heading_open" and opening.level == 0 and opening.map:
            title = _title(
                "".join(child.content or " " * child.type.endswith("break") for child in inline.children or [])
            )
            if is_speakable(title) and len(title) <= LONGEST_HEADING:
                yield _Heading(title, int(opening.tag[1]), *opening.map)


def _plain_headings(lines: list[str]) -> Iterator[_Heading]:
    """A line such as "Chapter 3" that no sentence runs into. The chapter's name may have the next line."""
    padded = [_title(line) for line in ("", *lines, "", "")]
    for at in range(len(lines)):
        before, line, after, beyond = padded[at : at + 4]
        if len(line) > LONGEST_HEADING or not (match := HEADING.fullmatch(line)):
            continue
        is_bare = line.rstrip(".:") == match["key"]
        if is_bare and not (before or beyond) and 0 < len(after) < SHORT_LINE and after[-1] not in '.!"”。':
            yield _Heading(f"{line} {after}", 1, at, at + 2)
        elif not (before or after) or (len(line) < SHORT_LINE and not before[-1:].isalpha()):
            yield _Heading(line, 1, at, at + 1)


def _without_contents(lines: list[str]) -> list[str]:
    """Under "Contents", the lines that are links or name a chapter, until one of those chapters begins."""
    start = next((at for at, line in enumerate(lines) if CONTENTS.fullmatch(line)), len(lines))
    seen, end = set(), start
    for at in range(start + 1, len(lines)):
        if not (line := _title(lines[at])):
            continue
        key = match["key"].lower() if (match := HEADING.fullmatch(line)) else line if "](#" in line else None
        if key is None or key in seen:
            break
        seen.add(key)
        end = at + 1
    return lines[:start] + lines[end:] if len(seen) > 1 else lines


def _title(line: str) -> str:
    return " ".join(_TAG.sub("", line).split())
