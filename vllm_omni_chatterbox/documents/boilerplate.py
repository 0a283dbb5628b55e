"""What is printed around a book and has no markup to say so: its table of contents, and Project Gutenberg's notices."""

from collections.abc import Collection, Iterable, Sequence

import regex

from vllm_omni_chatterbox.documents.headings import HEADING, LONGEST_HEADING
from vllm_omni_chatterbox.documents.paragraphs import Paragraph

CONTENTS = regex.compile(
    r"\W{0,9}(?:(?:table of )?contents|inhalt(?:sverzeichnis)?|(?:table des matières|sommaire)|[ií]ndice(?: general)?"
    r"|sumário|inhoud(?:sopgave)?|spis treści|содержание|оглавление|目\s*[录錄次])\W{0,9}",
    regex.IGNORECASE,
)
LEAST_LINKS = 3  # in a row, to be a table of contents that has no heading
MOST_DOUBTFUL_LINES = 3  # in a row, inside one
_LEADERS = regex.compile(r"(?r)(?:[.·…] ?){3}\s*(?:\d{1,4}|[ivxlc]{1,7})$")
_PAGE = regex.compile(r"(?r)\b(?:\d{1,4}|[ivxlc]{1,7})$")
_ENTRY = regex.compile(
    r"[\s#*+-]*(?:(?:\d+(?:\.\d+)*|[IVXLC]+)\b[.):—– ]*(?=\S))?(?P<name>.*?)(?:[\s.,·…]++(?:\d+|[ivxlc]+))?\W*+",
    regex.S,
)
_SENTENCE = regex.compile(r"(?r)\p{Ll}[.!?][\"”’]?$")
_NOT_A_LETTER = regex.compile(r"[\W_]+")
_START = regex.compile(r"\*{3} ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,300}\*{3}", regex.IGNORECASE)
_END = regex.compile(
    r"\*{3} ?END OF TH(?:E|IS) PROJECT GUTENBERG|^End of (?:the |this )?Project Gutenberg", regex.IGNORECASE | regex.M
)
_NOTICE = regex.compile(r"The Project Gutenberg EBook of|This eBook is for the use of anyone anywhere", regex.I)


def split_off_gutenberg(text: str) -> tuple[str, str, str]:
    """The notices before the book, the book, and the notices after it. A file may hold several books."""
    starts = list(_START.finditer(text))
    books, notices = [], []
    for start, following in zip(starts or [None], [*starts[1:], None], strict=True):
        first, last = start.end() if start else 0, following.end() if following else len(text)
        end = _END.search(text, first, last)
        cut = end.start() if end else following.start() if following else last
        books.append(text[first:cut])
        notices.append(text[cut:last])
    return text[: starts[0].end()] if starts else "", "\n\n".join(books), "\n\n".join(notices)


def leave_out_gutenberg(pages: Iterable[Sequence[Paragraph]]) -> None:
    has_ended = False
    for page in pages:
        start = next((at + 1 for at, each in enumerate(page) if "***" in each.text and _START.search(each.text)), 0)
        has_ended &= not start
        for at, paragraph in enumerate(page):
            if at >= start:
                has_ended |= "pg-footer" in paragraph.anchors or bool(_END.match(paragraph.text))
                has_ended &= "pg-header" not in paragraph.anchors
            if at < start or has_ended or _NOTICE.match(paragraph.text):
                paragraph.leave_out("imprint")


def leave_out_contents(paragraphs: Sequence[Paragraph], chapter_anchors: Collection[str] = ()) -> None:
    """A heading alone is no evidence: most lines must be links, end in a page number, or come again as headings."""
    lines = [each for each in paragraphs if each.text.strip() or each.left_out]
    if not any(each.linked or CONTENTS.fullmatch(each.text) for each in lines):
        return
    names = [_names(each) for each in lines]
    last_places = {name: at for at, own in enumerate(names) for name in own if not _is_link(lines[at])}
    recurs = [any(last_places.get(name, 0) > at for name in own) for at, own in enumerate(names)]
    at = 0
    while at < len(lines):
        end = at
        if CONTENTS.fullmatch(lines[at].text):
            end = _end_of_entries(lines, at + 1, names, recurs, chapter_anchors)
            is_marked = any(each.kind == "contents" for below in lines[at + 1 : at + 2] for each in below.left_out)
            end = end if end - at > 2 else at + is_marked
        else:
            while end < len(lines) and _is_link(lines[end]) and recurs[end]:
                end += 1
            end = end if end - at >= LEAST_LINKS else at
        for entry in lines[at:end]:
            entry.leave_out("contents")
        at = max(end, at + 1)


def _end_of_entries(
    lines: list[Paragraph], start: int, names: list[set[str]], recurs: list[bool], chapter_anchors: Collection[str]
) -> int:
    end, sure = start, 0
    for at in range(start, len(lines)):
        line = lines[at]
        is_listed = bool(_LEADERS.search(line.text)) or _is_link(line) and not _SENTENCE.search(line.text)
        is_listed |= recurs[at] and bool(_PAGE.search(line.text)) and len(line.text.split()) > 2
        if at - end > MOST_DOUBTFUL_LINES or any(anchor in chapter_anchors for anchor in line.anchors):
            break
        if at > start and CONTENTS.fullmatch(line.text) and not is_listed:
            break
        if not is_listed and (
            line.level or len(line.text) > LONGEST_HEADING or at > start and names[at] & names[start]
        ):
            break
        if is_listed or recurs[at]:
            end, sure = at + 1, sure + 1
        elif _SENTENCE.search(line.text) and not HEADING.fullmatch(line.text.strip()):
            break
    return end if 2 * sure > end - start else start


def _is_link(line: Paragraph) -> bool:
    """An entry's number and its page may stand outside the link."""
    return line.linked > 0 and (2 * line.linked >= len(line.text.replace(" ", "")) or len(line.text) < 12)


def _names(line: Paragraph) -> set[str]:
    """What an entry and its heading have in common: "chapter 3", or the words between the numbers."""
    text = line.text.strip()
    if not text or len(text) > LONGEST_HEADING:
        return set()
    heading = HEADING.fullmatch(text.lstrip("# "))
    key = heading["key"] if heading else ""
    entries = map(_ENTRY.fullmatch, {text, text.partition(key)[2] if key else text})
    names = [key, *(entry["name"] for entry in entries if entry and not key.startswith(entry["name"]))]
    return {name for each in names if (name := _NOT_A_LETTER.sub("", each).casefold())}
