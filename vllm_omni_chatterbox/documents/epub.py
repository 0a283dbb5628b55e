"""Reads an EPUB 2 or 3: its pages in the spine's order, cut into chapters where its contents point."""

import logging
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import IO
from xml.etree.ElementTree import Element

from vllm_omni_chatterbox.audio.container import Cover, read_cover
from vllm_omni_chatterbox.documents.apparatus import CONTENTS, silence_contents, silence_gutenberg
from vllm_omni_chatterbox.documents.archive import LOCKED, Archive, damaged, resolve
from vllm_omni_chatterbox.documents.contents import Book, Chapter
from vllm_omni_chatterbox.documents.markup import kinds_of, words_of
from vllm_omni_chatterbox.documents.pages import Paragraph, paragraphs_of
from vllm_omni_chatterbox.text.markup import escaped
from vllm_omni_chatterbox.text.split import is_speakable

logger = logging.getLogger(__name__)

CONTAINER, ENCRYPTION = "META-INF/container.xml", "META-INF/encryption.xml"
_SIGNATURE = b"mimetypeapplication/epub+zip"  # follows the first file's header
SIGNATURE_BYTES = 30 + len(_SIGNATURE)
_NCX = "application/x-dtbncx+xml"

Titles = dict[str, dict[str, str]]  # by page, then by id; "" is the top of a page


@dataclass(frozen=True)
class _Item:
    path: str
    type: str
    properties: list[str]


def is_epub(name: str, start: bytes) -> bool:
    return name.lower().endswith(".epub") or start[:SIGNATURE_BYTES].endswith(_SIGNATURE)


def read_epub(file: Path | IO[bytes], *, markdown: bool = True) -> Book:
    """`markdown` says whether the chapters' text will be read as such."""
    try:
        archive = zipfile.ZipFile(file)
    except (zipfile.BadZipFile, NotImplementedError, UnicodeDecodeError) as error:
        raise damaged("it is not a whole ZIP archive, so its download may have been cut short") from error
    with archive:
        return _Package(Archive(archive)).book(markdown)


class _Package:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        if (root := archive.tree(CONTAINER).find(".//rootfile[@full-path]")) is None:
            raise damaged(f"{CONTAINER} names no package")
        self._path = resolve("", root.attrib["full-path"])[0]
        self._tree = archive.tree(self._path)
        self._items = {
            item.get("id", ""): _Item(
                resolve(self._path, item.get("href", ""))[0],
                item.get("media-type", ""),
                item.get("properties", "").split(),
            )
            for item in self._tree.iter("item")
        }

    def book(self, markdown: bool) -> Book:
        spine = self._spine()
        self._refuse_drm(spine)
        self._archive.check(spine)
        title, titles = words_of(self._tree.find(".//title")) or None, self._titles()
        declared = dict(self._guide("toc"))
        pages = {path: paragraphs_of(self._archive.tree(path)) for path in spine}
        silence_gutenberg(pages.values())
        for path, page in pages.items():
            silence_contents(page, titles.get(path, {}), declared.get(path))
        if not (chapters := list(_chapters(pages, titles, title, markdown))):
            raise ValueError("the book has no text to speak; its pages may be pictures")
        return Book(chapters, title, self._author(), words_of(self._tree.find(".//language")) or None, self._cover())

    def _spine(self) -> list[str]:
        """Without the pages that lie outside the reading order, such as pop-up notes."""
        listed = list(self._tree.iter("itemref"))
        names = [each.get("idref", "") for each in [each for each in listed if each.get("linear") != "no"] or listed]
        if not names:
            raise damaged(f"{self._path} lists no pages")
        if missing := [name for name in names if name not in self._items]:
            raise damaged(f"{self._path} lists the page {missing[0]!r} and does not say where it is")
        items = [self._items[name] for name in names]
        return list(dict.fromkeys(item.path for item in items if "xml" in item.type or "image/" not in item.type))

    def _refuse_drm(self, spine: list[str]) -> None:
        """Books without DRM list files here too: fonts that are obfuscated."""
        if ENCRYPTION in self._archive:
            references = self._archive.tree(ENCRYPTION).iter("cipherreference")
            if {resolve("", each.get("uri", ""))[0] for each in references} & set(spine):
                raise ValueError(LOCKED)
        elif any(f"META-INF/{name}" in self._archive for name in ("rights.xml", "sinf.xml", "license.lcpl")):
            try:
                self._archive.tree(spine[0])
            except ValueError:
                raise ValueError(LOCKED) from None

    def _titles(self) -> Titles:
        titles: Titles = defaultdict(dict)
        items = [item for item in self._items.values() if item.path in self._archive]
        for item in [item for item in items if "nav" in item.properties] + [i for i in items if i.type == _NCX]:
            for link, title in _entries(self._archive.tree(item.path)):
                path, anchor = resolve(item.path, link)
                if title:
                    titles[path][anchor] = title  # of a part and its first chapter at one place, the chapter's
            if titles:
                break
        return titles

    def _guide(self, kind: str) -> Iterator[tuple[str, str]]:
        for reference in self._tree.iterfind(f".//reference[@type='{kind}'][@href]"):
            yield resolve(self._path, reference.attrib["href"])

    def _author(self) -> str | None:
        creators = list(self._tree.iter("creator"))
        authors = [each for each in creators if each.get("opf:role", "aut") == "aut"] or creators
        return ", ".join(filter(None, map(words_of, authors))) or None

    def _cover(self) -> Cover | None:
        named = [meta.get("content") for meta in self._tree.iterfind(".//meta[@name='cover']")]
        for name, item in self._items.items():
            if "cover-image" in item.properties or name in named:
                try:
                    return read_cover(self._archive.read(item.path))
                except ValueError as error:
                    logger.warning("The cover %s is left out (%s); --cover gives another", item.path, error)
        return None


def _entries(contents: Element) -> Iterator[tuple[str, str]]:
    """Each link and its title, from an EPUB 3 navigation page or an EPUB 2 NCX."""
    navs = list(contents.iter("nav"))
    for nav in [nav for nav in navs if "toc" in kinds_of(nav)][:1] or navs[:1]:
        yield from ((link.attrib["href"], words_of(link)) for link in nav.iterfind(".//a[@href]"))
    for point in contents.iter("navpoint"):
        if (content := point.find("content[@src]")) is not None:
            yield content.attrib["src"], words_of(point.find("navlabel"))


def _chapters(
    pages: dict[str, list[Paragraph]], titles: Titles, book_title: str | None, markdown: bool
) -> Iterator[Chapter]:
    """A page that the contents do not name continues a chapter. With no contents, each page is one."""
    has_contents = any(path in titles for path in pages)
    sections: list[tuple[str, list[Paragraph]]] = [(book_title or "", [])]
    for path, page in pages.items():
        named = titles.get(path, {})
        known = {anchor for paragraph in page for anchor in paragraph.anchors}
        top = named.get("") or (next(iter(named.values())) if named and known.isdisjoint(named) else "")
        if top or not has_contents:
            sections.append((top, []))
        for before, paragraph in pairwise([Paragraph(""), *page]):
            for title in [named[anchor] for anchor in paragraph.anchors if anchor in named]:
                last_title, body = sections[-1]
                if len(body) == 1 and body[0] is before and before.is_heading and paragraph.is_heading:
                    sections[-1] = (f"{last_title.rstrip('.:')}: {title}", body)  # "Chapter I", then its name
                else:
                    sections.append((title, []))
            if paragraph.text:
                sections[-1][1].append(paragraph)
    spoken = [(title, body) for title, body in sections if any(is_speakable(each.text) for each in body)]
    for number, (title, body) in enumerate(spoken, 1):
        if not title or CONTENTS.fullmatch(title):
            title = next((each.text for each in body if each.is_heading), f"Section {number}")
        yield Chapter(title, _as_input(body, markdown))


def _as_input(paragraphs: list[Paragraph], markdown: bool) -> str:
    """Without scene breaks at its ends."""
    spoken = [at for at, paragraph in enumerate(paragraphs) if is_speakable(paragraph.text)]
    kept = paragraphs[spoken[0] : spoken[-1] + 1]
    if not markdown:
        return "\n\n".join(each.text for each in kept if is_speakable(each.text))
    return "\n\n".join("# " * each.is_heading + _literally(each.text) for each in kept)


def _literally(text: str) -> str:
    """A book that prints `<think>` or `a|b` means it. Stars and underscores are emphasis that was never set."""
    return escaped(text).replace("\\_", "_").replace("\\*", "*") if is_speakable(text) else text
