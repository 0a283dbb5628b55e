"""An EPUB's documents as trees. Many books are not well-formed XML, so they are read as a browser would."""

from html.parser import HTMLParser
from xml.etree.ElementTree import Element, SubElement

DEEPEST = 200  # what is nested further lies side by side at that depth
_EMPTY = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
_CLOSED_BY_THE_NEXT = {"p", "li", "dt", "dd", "tr", "td", "th"}


def parse(markup: str) -> Element:
    """Tags are in lower case and have no prefix. Declared entities are not expanded."""
    builder = _Builder()
    builder.feed(markup)
    builder.close()
    return builder.root


def words_of(element: Element | None) -> str:
    return "" if element is None else " ".join("".join(element.itertext()).split())


def kinds_of(element: Element) -> set[str]:
    """What the element says that it is, in EPUB's terms or ARIA's."""
    named = f"{element.get('epub:type', '')} {element.get('role', '')}"
    return {kind.removeprefix("doc-") for kind in named.lower().split()}


class _Builder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.root = Element("root")
        self._open, self._text = [self.root], list[str]()

    def handle_starttag(self, tag: str, attributes: list[tuple[str, str | None]]) -> None:
        self._place_text()
        tag = tag.rpartition(":")[2]
        if len(self._open) > DEEPEST or (tag in _CLOSED_BY_THE_NEXT and self._open[-1].tag == tag):
            self._open.pop()
        element = SubElement(self._open[-1], tag, {name: value or "" for name, value in attributes})
        if tag == "br":
            element.text = "\n"
        if tag not in _EMPTY:
            self._open.append(element)

    def handle_endtag(self, tag: str) -> None:
        tag = tag.rpartition(":")[2]
        for depth in range(len(self._open) - 1, 0, -1):
            if self._open[depth].tag == tag:
                self._place_text()
                del self._open[depth:]
                return

    def handle_data(self, data: str) -> None:
        self._text.append(data)

    def unknown_decl(self, data: str) -> None:
        if data.startswith("CDATA["):
            self._text.append(data.removeprefix("CDATA["))

    def close(self) -> None:
        super().close()
        self._place_text()

    def _place_text(self) -> None:
        text, parent = "".join(self._text), self._open[-1]
        self._text.clear()
        if len(parent):
            parent[-1].tail = (parent[-1].tail or "") + text
        else:
            parent.text = (parent.text or "") + text
