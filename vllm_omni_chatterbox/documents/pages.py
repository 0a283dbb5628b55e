"""The paragraphs of one of an EPUB's pages, without what a narrator would pass over."""

from dataclasses import dataclass, field
from xml.etree.ElementTree import Element

import regex

from vllm_omni_chatterbox.documents.markup import kinds_of, words_of

_HEADINGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCKS = _HEADINGS | {
    *("address", "article", "aside", "blockquote", "body", "caption", "center", "dd", "div", "dl", "dt", "figcaption"),
    *("figure", "footer", "header", "hgroup", "hr", "li", "main", "ol", "p", "pre", "section", "table", "tr", "ul"),
}
_SILENT_TAGS = {
    *("annotation", "annotation-xml", "audio", "desc", "head", "iframe", "nav", "rp", "rt", "script", "style"),
    *("template", "title", "video"),
}
_SILENT_KINDS = {
    *("noteref", "backlink", "footnote", "footnotes", "endnote", "endnotes", "rearnote", "rearnotes"),
    *("pagebreak", "page-list", "pagelist", "toc", "landmarks", "loi", "lot", "index"),
}
_SILENT_CLASS = regex.compile(
    r"(?:x-ebookmaker-)?page[-_]?(?:no|num|number)|linenum|lnum|footnotes?|fnanchor|(?:foot)?note-?ref"
    r"|toc|pg-boilerplate|pgheader|pgfooter",
    regex.IGNORECASE,
)
_HIDING_STYLE = regex.compile(r"display\s*:\s*none|visibility\s*:\s*hidden", regex.IGNORECASE)
_NOTE_MARK = regex.compile(r"[\[({](?:\d{1,4}|\p{L}|[ivx]{1,5}|[*†‡§]+)[\])}]|[*†‡§↩]+")
_RAISED_MARK = regex.compile(rf"{_NOTE_MARK.pattern}|\d{{1,4}}(?:[,–-] ?\d{{1,4}})*")
_BEFORE_A_MARK = regex.compile(r"""(?:\p{L}{4}|[.,;:!?"'”’»])\s*$""")  # and not before a power, as in m² or 10⁶
_RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
_ELSEWHERE = regex.compile(r"\w+:")
_LINE_BREAK = "\u2028"
_TWO_BREAKS = regex.compile(rf"{_LINE_BREAK}\s*{_LINE_BREAK}")
SCENE_BREAK = "* * *"


@dataclass
class Paragraph:
    text: str
    is_heading: bool = False
    linked: int = 0  # letters inside links to other places in the book
    anchors: list[str] = field(default_factory=list)  # the ids that lead here


def paragraphs_of(page: Element) -> list[Paragraph]:
    """The last has no text, and holds the ids that nothing follows on this page."""
    reader = _Reader()
    reader.read(page)
    reader.end_paragraph()
    return [*reader.paragraphs, reader.next]


class _Reader:
    def __init__(self) -> None:
        self.paragraphs, self.next = list[Paragraph](), Paragraph("")
        self._pieces: list[str] = []

    def read(self, element: Element) -> None:
        if self._is_silent(element):
            self.next.anchors += [anchor for each in element.iter() for anchor in _anchors(each)]
            return
        tag = element.tag
        if tag in _BLOCKS:
            self.end_paragraph()
        elif tag in ("td", "th"):
            self._end_cell()
        self.next.anchors += _anchors(element)
        if _leads_inside(element):
            self.next.linked += len(words_of(element))
        if (text := self._stand_in(element)) is not None:
            self._add(text)
        else:
            self._add(element.text)
            for child in element:
                self.read(child)
                self._add(child.tail)
        if tag in _BLOCKS:
            self.end_paragraph(is_heading=tag in _HEADINGS)

    def end_paragraph(self, *, is_heading: bool = False) -> None:
        whole = "".join(self._pieces).replace("\0", "")
        self._pieces.clear()
        for part in [whole] if is_heading else _TWO_BREAKS.split(whole):
            if text := " ".join(part.split()):
                self.next.text, self.next.is_heading = text, is_heading
                self.paragraphs.append(self.next)
                self.next = Paragraph("")

    def _end_cell(self) -> None:
        while self._pieces and self._pieces[-1].isspace():
            self._pieces.pop()
        if self._pieces:
            last = self._pieces.pop().rstrip()
            self._pieces.append(last + (", " if last[-1].isalnum() else " "))

    def _add(self, text: str | None) -> None:
        if text:
            self._pieces.append(text)

    def _stand_in(self, element: Element) -> str | None:
        """What is said in place of the element's own text."""
        match element.tag:
            case "br":
                return _LINE_BREAK
            case "hr":
                return SCENE_BREAK
            case "img":  # a picture of a chapter's first letter
                return letter if len(letter := element.get("alt", "").strip()) == 1 else ""
            case "math":
                return element.get("alttext")
            case "sup":
                return words_of(element).translate(_RAISED)
        return None

    def _is_silent(self, element: Element) -> bool:
        if element.tag in _SILENT_TAGS or kinds_of(element) & _SILENT_KINDS or "hidden" in element.attrib:
            return True
        if any(map(_SILENT_CLASS.fullmatch, element.get("class", "").split())):
            return True
        return bool(_HIDING_STYLE.search(element.get("style", ""))) or self._is_note_mark(element)

    def _is_note_mark(self, element: Element) -> bool:
        if element.tag != "sup" and not _leads_inside(element):
            return False
        mark, before = words_of(element), "".join(self._pieces[-2:])[-20:]
        if _NOTE_MARK.fullmatch(mark):
            return True
        if element.tag == "a":  # a number that is raised, or that clings to the word before it
            is_raised = element.find(".//sup") is not None
            return len(mark) <= 4 and (is_raised or (mark.isdecimal() and bool(before[-1:].strip())))
        is_link = any(map(_leads_inside, element.iter()))
        return is_link or bool(_RAISED_MARK.fullmatch(mark) and _BEFORE_A_MARK.search(before))


def _anchors(element: Element) -> list[str]:
    return [name for name in (element.get("id"), element.tag == "a" and element.get("name")) if name]


def _leads_inside(element: Element) -> bool:
    return element.tag == "a" and "href" in element.attrib and not _ELSEWHERE.match(element.attrib["href"])
