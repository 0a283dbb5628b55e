"""The words of a file, by its format."""

import html
import re
from html.parser import HTMLParser
from pathlib import PurePath

from vllm_omni_chatterbox.text.files import decode_text

_SIGNATURES = {
    b"%PDF-": "PDF",
    b"{\\rtf": "RTF",
    b"\xd0\xcf\x11\xe0": "DOC",
    b"%!PS": "PostScript",
    b"\x1f\x8b": "gzip",
    b"\x89PNG": "PNG",
    b"\xff\xd8\xff": "JPEG",
}
_ZIP_MEMBERS = {b"word/": "DOCX", b"ppt/": "PPTX", b"xl/": "XLSX", b"opendocument": "OpenDocument", b"epub+zip": "EPUB"}
_REFUSED = (
    ".pdf .doc .docx .rtf .odt .pages .pptx .xlsx .epub .mobi .azw .azw3 .djvu .fb2 "
    ".tex .ass .ssa .ipynb .mp3 .wav .zip"
)
_FRONT_MATTER = re.compile(
    r"\s*(?:---[ \t]*\n(?=(?:#.*\n)*[\w\"'-][^\n:]{0,40}:\s)(?:.*\n){1,200}?(?:---|\.\.\.)"
    r"|\+\+\+\n(?:.*\n){1,200}?\+\+\+)[ \t]*(?:\n|\Z)"
)
_TIMES = re.compile(r"(?m)^ *((?:\d+:)?\d+:\d+)[.,]\d+ *--> *((?:\d+:)?\d+:\d+)[.,]\d+.*$")
_CUE_MARKUP = re.compile(r"</?[A-Za-z\d][^<>]{0,200}>|\{\\[^{}]{0,200}\}|^- ?(?=\D)", re.MULTILINE)
_HIDDEN = {"script", "style", "title", "template", "noscript", "svg", "nav", "rt", "rp", "select"}
_BLOCKS = {
    *re.split(
        " ", "p div li ul ol dt dd tr table blockquote pre section article header footer aside main figcaption caption"
    ),
    *(f"h{level}" for level in range(1, 7)),
}
LEAST_GAP_BETWEEN_PARAGRAPHS = 3  # seconds, in subtitles


def read_document(data: bytes, name: str = "") -> str:
    """Text for `write_script`. The content shows the format too, since standard input has no name."""
    suffix = PurePath(name).suffix.lower()
    if kind := _foreign_format(data, suffix):
        raise ValueError(f"{kind} files are not read; export the text as a .txt, .md or .html file")
    text = decode_text(data).replace("\r\n", "\n").replace("\r", "\n")
    start = text.lstrip()[:500]
    if suffix in (".html", ".htm", ".xhtml") or re.match(r"(?i)(?:<\?xml[^>]*>\s*)?<(?:!doctype html|html)", start):
        return html_text(text)
    if suffix in (".srt", ".vtt") or start.startswith("WEBVTT") or _TIMES.match(start.removeprefix("1\n")):
        return _cue_text(text)
    front = _FRONT_MATTER.match(text)
    return text[front.end() :] if front else text


def html_text(page: str) -> str:
    """The words that a browser shows, in paragraphs. Headings and rules are written as in Markdown."""
    parser = _Page()
    parser.feed(page)
    parser.close()
    blocks = (" ".join(block.split()).strip(", ") for block in "".join(parser.parts).split("\0"))
    return "\n\n".join(block for block in blocks if block.strip("# "))


def _foreign_format(data: bytes, suffix: str) -> str | None:
    if data.startswith(b"PK\3\4"):
        named = suffix[1:].upper() if suffix in _REFUSED.split() else None
        return named or next((kind for member, kind in _ZIP_MEMBERS.items() if member in data), "ZIP")
    start = data[:64].removeprefix(b"\xef\xbb\xbf").lstrip()
    known = next((kind for signature, kind in _SIGNATURES.items() if start.startswith(signature)), None)
    return known or (suffix[1:].upper() if suffix in _REFUSED.split() else None)


def _cue_text(subtitles: str) -> str:
    """A sentence may run over several cues, so only a long silence begins a paragraph."""
    times = list(_TIMES.finditer(subtitles))
    if not times:
        raise ValueError("it holds no subtitles: no line has times such as 00:00:01,000 --> 00:00:03,000")
    parts, ended = [], 0
    for cue, following in zip(times, [*times[1:], None], strict=True):
        lines = re.split(r"\n\s*\n", subtitles[cue.end() : following and following.start()].removeprefix("\n"))[0]
        if following and subtitles.endswith(lines, 0, following.start()):  # no blank line, so the next number is here
            lines = re.sub(r"(?m)^\d+\s*\Z", "", lines)
        start, end = (
            sum(int(part) * 60**power for power, part in enumerate(time.split(":")[::-1])) for time in cue.groups()
        )
        parts += [
            "\n\n" if start - ended >= LEAST_GAP_BETWEEN_PARAGRAPHS else " ",
            " ".join(html.unescape(_CUE_MARKUP.sub("", lines)).split()),
        ]
        ended = end
    return "".join(parts).strip()


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []  # "\0" stands between blocks
        self._hidden, self._depth = "", 0

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if self._hidden:
            self._depth += tag == self._hidden
        elif tag in _HIDDEN or tag in ("div", "span", "section") and _is_hidden(dict(attrs)):
            self._hidden, self._depth = tag, 1
        elif tag in _BLOCKS:
            self.parts.append("\0# " if tag[1:].isdecimal() else "\0")
        else:
            self.parts.append({"br": " ", "hr": "\0* * *\0", "td": ", ", "th": ", "}.get(tag, ""))

    def handle_endtag(self, tag: str) -> None:
        if self._hidden:
            self._depth -= tag == self._hidden
            self._hidden = self._hidden if self._depth else ""
        elif tag in _BLOCKS:
            self.parts.append("\0")

    def handle_data(self, data: str) -> None:
        if not self._hidden:
            self.parts.append(data)


def _is_hidden(attributes: dict[str, str | None]) -> bool:
    return "hidden" in attributes or "display:none" in (attributes.get("style") or "").replace(" ", "")
