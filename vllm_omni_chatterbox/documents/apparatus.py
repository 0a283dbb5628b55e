"""What is printed around a book and not read aloud: its table of contents, and Project Gutenberg's notices."""

from collections.abc import Collection, Iterable, Sequence

import regex

from vllm_omni_chatterbox.documents.pages import Paragraph

CONTENTS = regex.compile(
    r"\W*(?:(?:table of )?contents|inhalt(?:sverzeichnis)?|table des matières|sommaire|índice|indice|sumário"
    r"|inhoud(?:sopgave)?|spis treści|содержание|оглавление|目\s*[录錄次])\W*",
    regex.IGNORECASE,
)
LONGEST_ENTRY = 200
LEAST_LINKS = 3  # in a row, to be a table of contents that has no heading
_START = regex.compile(r"\*{3} ?START OF TH(?:E|IS) PROJECT GUTENBERG[^*]{0,300}\*{3}", regex.IGNORECASE)
_END = regex.compile(
    r"\*{3} ?END OF TH(?:E|IS) PROJECT GUTENBERG|^End of (?:the |this )?Project Gutenberg", regex.IGNORECASE | regex.M
)
_NOTICE = regex.compile(r"The Project Gutenberg EBook of|This eBook is for the use of anyone anywhere", regex.I)


def without_gutenberg(text: str) -> str:
    """The file may hold several books, each between its own marks."""
    pieces = _START.split(text)
    return "\n\n".join(_END.split(book, maxsplit=1)[0] for book in pieces[1:] or pieces)


def silence_gutenberg(pages: Iterable[Sequence[Paragraph]]) -> None:
    has_ended = False
    for page in pages:
        start = next((at + 1 for at, paragraph in enumerate(page) if _START.search(paragraph.text)), 0)
        _silence(page[:start])
        has_ended &= not start
        for paragraph in page[start:]:
            has_ended |= "pg-footer" in paragraph.anchors or bool(_END.match(paragraph.text))
            has_ended &= "pg-header" not in paragraph.anchors
            if has_ended or _NOTICE.match(paragraph.text):
                _silence([paragraph])


def silence_contents(page: Sequence[Paragraph], chapter_anchors: Collection[str], declared: str | None) -> None:
    """`declared` is the id at which the book says that its contents begin on this page, or "" for its top."""
    searched = 0
    for at, paragraph in enumerate(page):
        is_named = bool(CONTENTS.fullmatch(paragraph.text))
        if at >= searched and (is_named or declared in paragraph.anchors or (declared == "" and at == 0)):
            entries = _entries(page, at + 1, chapter_anchors)
            searched = at + 1 + len(entries)
            if any(entry.linked for entry in entries):
                _silence([paragraph, *entries])
            elif is_named and (paragraph.is_heading or paragraph.text.isupper()):
                _silence([paragraph, *entries] if len(entries) > 1 else [paragraph])  # one line is a motto
    links: list[Paragraph] = []
    for paragraph in page:
        if not paragraph.is_heading and paragraph.linked > 0.8 * len(paragraph.text) > 0:
            links.append(paragraph)
        else:
            _silence(links if len(links) >= LEAST_LINKS else [])
            links = []


def _entries(page: Sequence[Paragraph], start: int, chapter_anchors: Collection[str]) -> Sequence[Paragraph]:
    """Short lines up to the next chapter or heading, and no further than the last link if they have links."""
    end, last_link = start, None
    while end < len(page):
        paragraph = page[end]
        begins_chapter = any(anchor in chapter_anchors for anchor in paragraph.anchors)
        if begins_chapter or (not paragraph.linked and (paragraph.is_heading or len(paragraph.text) > LONGEST_ENTRY)):
            break
        end += 1
        last_link = end if paragraph.linked else last_link
    return [paragraph for paragraph in page[start : last_link or end] if paragraph.text]


def _silence(paragraphs: Sequence[Paragraph]) -> None:
    for paragraph in paragraphs:
        paragraph.text = ""  # it stays, for its anchors
