"""Reads a DOCX as it would be with all its tracked changes accepted."""

from collections.abc import Collection
from dataclasses import replace
from xml.etree.ElementTree import Element, SubElement

from vllm_omni_chatterbox.documents.archive import Archive
from vllm_omni_chatterbox.documents.contents import Book
from vllm_omni_chatterbox.documents.docx.equations import as_mathml
from vllm_omni_chatterbox.documents.docx.parts import Node, attribute, child, name_of, number, parse_part, related_parts
from vllm_omni_chatterbox.documents.docx.styles import BULLET, Lists, Styles
from vllm_omni_chatterbox.documents.flowing import book_of
from vllm_omni_chatterbox.documents.html import LINE_BREAK, OMIT

_CHARACTERS = {"tab": " ", "ptab": " ", "cr": LINE_BREAK, "noBreakHyphen": "-"}
_SAME_IN_HTML = {"tbl": "table", "tr": "tr", "tc": "td"}
_POSITIONS = {"superscript": "sup", "subscript": "sub"}
_REFERENCES = {"footnoteReference": "footnotes", "endnoteReference": "endnotes", "commentReference": "comments"}
_OFF = ("0", "false", "off")
# The letters of the font Symbol, from its code 0x41 and from 0x61, and its commonest signs.
_SYMBOLS = dict(enumerate("ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ", 0x41)) | dict(enumerate("αβχδεφγηιϕκλμνοπθρστυϖωξψζ", 0x61))
_SYMBOLS |= {
    0x2D: "−",
    0xA3: "≤",
    0xAE: "→",
    0xB0: "°",
    0xB1: "±",
    0xB3: "≥",
    0xB4: "×",
    0xB8: "÷",
    0xB9: "≠",
    0xBB: "≈",
}


def read_docx(archive: Archive, *, markdown: bool, keep: Collection[str]) -> Book:
    top = dict(related_parts(archive, ""))
    path = top.get("officeDocument", "word/document.xml")
    book = book_of(_Writer(archive, path).tree, {}, markdown=markdown, keep=keep)
    facts = parse_part(archive, top["core-properties"]) if "core-properties" in top else ()
    tags = {name_of(fact): " ".join((fact.text or "").split()) or None for fact in facts}
    return replace(
        book, title=book.title or tags.get("title"), author=tags.get("creator"), description=tags.get("description")
    )


class _Writer:
    """Writes the document as a tree of HTML."""

    def __init__(self, archive: Archive, path: str) -> None:
        related = list(dict.fromkeys(related_parts(archive, path)))
        needed = ("styles", "numbering", *_REFERENCES.values())
        parts = {kind: parse_part(archive, target) for kind, target in dict(related).items() if kind in needed}
        self._styles, self._lists = Styles(parts.get("styles")), Lists(parts.get("numbering"))
        self._notes = {
            (kind, attribute(note, "id")): note for kind in _REFERENCES.values() for note in parts.get(kind, ())
        }
        self._note_count = 0
        self._afterwards: list[tuple[Node, dict[str, str]]] = []  # notes and text boxes wait for their paragraph's end
        self._unfinished: Element | None = None  # a paragraph that the next one continues
        self.tree = Element("body")
        self._write_children(parse_part(archive, path), self.tree)
        for kind, target in related:
            if kind in ("header", "footer", "diagramData"):
                omitted = {OMIT: "pictures" if kind == "diagramData" else "running-heads"}
                self._write_children(parse_part(archive, target), SubElement(self.tree, "div", omitted))

    def _write_children(self, node: Node | None, into: Element) -> None:
        for each in () if node is None else node:
            self._write(each, into)

    def _write(self, node: Node, into: Element) -> None:
        match name := name_of(node):
            case "t" | "delText":
                SubElement(into, "span").text = node.text
            case "r":
                self._write_children(node, self._place_of_run(node, into))
            case "p":
                self._write_paragraph(node, into)
            case "br":
                SubElement(into, "span").text = " " if attribute(node, "type") in ("page", "column") else LINE_BREAK
            case "sym" if attribute(node, "font") == "Symbol":
                codes = {f"{code:02X}": symbol for code, symbol in _SYMBOLS.items()}
                SubElement(into, "span").text = codes.get((attribute(node, "char") or "")[-2:].upper())
            case "del" | "moveFrom":
                self._write_children(node, SubElement(into, "span", {OMIT: "comments"}))
            case "hyperlink" if attribute(node, "anchor"):
                self._write_children(node, SubElement(into, "a", href="#"))
            case "sdt" if attribute(child(node, "sdtPr", "docPartObj", "docPartGallery")) == "Table of Contents":
                self._write_children(node, SubElement(into, "div", {OMIT: "contents"}))
            case "AlternateContent":  # the same thing for newer programs and for older ones
                self._write_children(next(iter(node), None), into)
            case "txbxContent":
                self._afterwards.append((node, {}))
            case "docPr":
                SubElement(into, "img", alt=node.get("descr", ""))
            case "oMath":
                into.append(as_mathml(node))
            case "ruby":
                self._write_children(child(node, "rubyBase"), ruby := SubElement(into, "ruby"))
                self._write_children(child(node, "rt"), SubElement(ruby, "rt"))
            case "altChunk":
                raise ValueError("it embeds a document in another format; open it in Word and save it again")
            case _ if name in _REFERENCES:
                self._write_reference(_REFERENCES[name], attribute(node, "id"), into)
            case _ if name in _CHARACTERS:
                SubElement(into, "span").text = _CHARACTERS[name]
            case _ if name in _SAME_IN_HTML:
                self._unfinished = None
                self._write_children(node, SubElement(into, _SAME_IN_HTML[name]))
                self._unfinished = None
            case _ if not name.endswith("Pr"):
                self._write_children(node, into)

    def _write_paragraph(self, node: Node, into: Element) -> None:
        level, earlier = self._styles.heading_level(node), self._unfinished
        is_joined = any(child(node, "pPr", "rPr", change) is not None for change in ("del", "moveFrom"))
        is_joined |= attribute(child(node, "pPr", "framePr"), "dropCap") in ("drop", "margin")
        listed, depth = (self._styles.setting(node, "pPr", "numPr", name) for name in ("numId", "ilvl"))
        label = "" if is_joined or listed is None else self._lists.next_label(attribute(listed), number(depth, 0))
        if is_joined and earlier is not None:
            paragraph, earlier = earlier, None
        elif label == BULLET and not level:
            paragraph = SubElement(SubElement(into, "ul"), "li")
        else:
            paragraph = SubElement(into, f"h{level}" if level else "p")
            paragraph.text = label and f"{label} "
        if self._styles.is_contents(node):
            paragraph.set(OMIT, "contents")
        if earlier is not None:
            paragraph.extend(list(earlier))
            earlier.clear()
        outer, self._afterwards, self._unfinished = self._afterwards, [], None
        self._write_children(node, paragraph)
        for block, attributes in self._afterwards:
            self._write_children(block, SubElement(into, "aside", attributes))
        self._afterwards, self._unfinished = outer, paragraph if is_joined else None

    def _place_of_run(self, run: Node, into: Element) -> Element:
        if child(run, "rPr") is None or any(map(_REFERENCES.__contains__, map(name_of, run))):
            return into
        if (vanish := self._styles.setting(run, "rPr", "vanish")) is not None and attribute(vanish) not in _OFF:
            return SubElement(into, "span", {OMIT: "hidden"})
        if tag := _POSITIONS.get(attribute(self._styles.setting(run, "rPr", "vertAlign")) or ""):
            return into[-1] if len(into) and into[-1].tag == tag else SubElement(into, tag)  # Word cuts runs anywhere
        return into

    def _write_reference(self, kind: str, name: str | None, into: Element) -> None:
        if (note := self._notes.pop((kind, name), None)) is None:
            return
        if kind != "comments":
            self._note_count += 1
            SubElement(into, "a", role="noteref").text = str(self._note_count)
        self._afterwards.append((note, {OMIT: "comments" if kind == "comments" else "notes"}))
