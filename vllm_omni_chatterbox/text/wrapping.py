"""Joins the lines of a hard-wrapped paragraph, and keeps apart those of a list or a poem."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import regex

from vllm_omni_chatterbox.text.layout import CONTINUES, HARD_BREAK

USUAL_WIDTH = 60  # where a paragraph does not show its own
FULL_LINE = 0.7  # of the width. Lines that were set in a proportional font differ by that much.

_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}，。、！？]"
_WRAP_IN_UNSPACED_TEXT = regex.compile(rf"(?<={_UNSPACED_LETTER})\n(?={_UNSPACED_LETTER})")
_BROKEN_WORD = regex.compile(r"(?<=(?P<head>[\p{L}\d‐-]{1,30}))[-‐] *\n *(?=(?P<tail>[\p{L}\d]{1,30}-?))")
# With no dictionary at hand, a hyphen is the word's own only beside a word that often makes compounds.
_FIRST_PARTS = regex.compile(
    "well|ill|self|half|all|non|cross|high|low|long|short|full|old|good|best|first|"
    "second|third|one|two|three|four|five|"
    "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety|middle|real|open|world|great|so|peut|vingt|quatre|dix"
)
_ENDINGS = regex.compile(
    r"ly|ness|e[rd]|ers|est|ing|ings?|ish|less|y|ies|teen(?:th)?|tieth|ow\w*|[eu]\w+|sense|self|way|times|wide"
)
_LAST_PARTS = regex.compile(
    "known|based|free|made|term|time|old|year|level|scale|friendly|looking|called|related|specific|driven|owned|"
    "class|quality|eyed|haired|minded|hearted|être|même|vous|nous|moi"
)
_SYLLABLES = regex.compile(r"so|all|non|ill")  # which also begin many plain words
_AFTER_SYLLABLES = regex.compile(
    r"called|known|in|out|round|time|day|night|stop|profit|zero|\w{4,}(?:ed|ent|al|ive|ful|ar)"
)
_CONJUNCTIONS = {"and", "or", "to", "und", "oder", "bzw", "og", "och", "eller"}  # "pre- and post-war"
_OPEN_END = regex.compile(
    r"(?i)(?<=[-‐–—/&\p{Term}…][\"”’»)*_]{0,4}|(?<!\S)(?:an?|the|of|to|and|or|in|on|at|by|for|with|from|der|die|das|und"
    r"|von|le|la|les|de|du|et|el|los|y))"
)
_FIELD = regex.compile(r"[*_]{0,2}\p{Lu}[\w ./-]{0,24}[*_]{0,2}:[*_]{0,2} ")  # "Time: ten"
_WIDE = regex.compile(r"[\u2e80-\ud7ff\uff00-\uff60]")
_FIRST_LETTER = regex.compile(r"[*_\"“‘'(¿¡\u2060]*+(?:(?P<small>[\p{Ll}\p{Pd}])|(?P<capital>\p{Lu}))?")


def runs(lines: Sequence[str]) -> Iterator[Sequence[str]]:
    """The lines, cut after each one that its writer has ended. One that ends in a stop or a comma needs no cut."""
    if len(lines) < 2:
        yield lines
        return
    starts = [first.lastgroup if (first := _FIRST_LETTER.match(line)) else None for line in lines[1:]]
    is_verse = len(lines) > 3 and set(starts) == {"capital"} and max(map(len, lines)) < USUAL_WIDTH
    is_list = len(lines) > 2 and all(line.count(" ") < 3 and not _OPEN_END.match(line, len(line)) for line in lines)
    width = max(0 if "small" in starts else USUAL_WIDTH, *map(_width, lines))
    start = 0
    for index, ((line, following), case) in enumerate(zip(pairwise(lines), starts, strict=True), 1):
        words = line.removesuffix(HARD_BREAK)
        had_room = _width(line) + min(len(following.split()[0]), 15) < FULL_LINE * width and line[0] != CONTINUES
        is_form = bool(_FIELD.match(line) and _FIELD.match(following))
        is_ended = is_verse or is_list or is_form or had_room and case != "small"
        if (words != line and words[-1:] != ",") or is_ended and not _OPEN_END.match(words, len(words)):
            yield lines[start:index]
            start = index
    yield lines[start:]


def _width(line: str) -> int:
    return len(line) if line.isascii() else len(line) + len(_WIDE.findall(line))


def unwrapped(paragraph: str) -> str:
    if "\n" in paragraph:
        paragraph = _BROKEN_WORD.sub(_mend, _WRAP_IN_UNSPACED_TEXT.sub("", paragraph))
    return " ".join(paragraph.split())


def _mend(wrap: regex.Match[str]) -> str:
    head, tail = wrap["head"], wrap["tail"]
    if head[-1] == "-" or (tail in _CONJUNCTIONS and "-" not in head and tail != "to"):
        return "- "
    in_one_case = tail.islower() or (head.isupper() and tail.isupper() and len(head) > 1)
    if not (head.isalpha() and tail.isalpha() and in_one_case) or len(head) == 1:
        return "-"
    head, tail = head.lower(), tail.lower()
    if _SYLLABLES.fullmatch(head):
        return "-" if _AFTER_SYLLABLES.fullmatch(tail) and (head != "so" or tail == "called") else ""
    is_first_part = _FIRST_PARTS.fullmatch(head) and (not _ENDINGS.fullmatch(tail) or tail in ("eight", "end", "ended"))
    is_last_part = _LAST_PARTS.fullmatch(tail) and head not in ("un", "re", "some", "mean", "life", "bed", "pas", "sub")
    return "-" if is_first_part or is_last_part else ""
