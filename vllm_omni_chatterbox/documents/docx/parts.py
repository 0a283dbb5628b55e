"""The XML files inside a DOCX."""

import posixpath
from collections.abc import Iterator
from typing import TypeAlias

from lxml import etree

from vllm_omni_chatterbox.documents.archive import Archive, resolve

Node: TypeAlias = etree._Element


def parse_part(archive: Archive, path: str) -> Node:
    parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(archive.read(path), parser)
    except etree.XMLSyntaxError as error:
        raise archive.damaged(f"{path} is not well-formed XML") from error
    etree.strip_elements(root, etree.Entity, with_tail=False)
    return root


def related_parts(archive: Archive, path: str) -> Iterator[tuple[str, str]]:
    """The kind, such as "footnotes", and the path of each part that the one at `path` uses. "" is the whole file."""
    folder, name = posixpath.split(path)
    if (listing := posixpath.join(folder, "_rels", f"{name}.rels")) in archive:
        for relation in parse_part(archive, listing):
            if (target := resolve(path, relation.get("Target", ""))[0]) in archive:
                yield relation.get("Type", "").rpartition("/")[2], target


def name_of(node: Node) -> str:
    """Without its namespace, of which the strict and the transitional format each have their own."""
    return node.tag.rpartition("}")[2]


def child(node: Node | None, *path: str) -> Node | None:
    for name in path:
        node = None if node is None else next(node.iterchildren(f"{{*}}{name}"), None)
    return node


def attribute(node: Node | None, name: str = "val") -> str | None:
    return None if node is None else node.get(f"{node.tag.rpartition('}')[0]}}}{name}", node.get(name))


def number(node: Node | None, default: int, name: str = "val") -> int:
    written = attribute(node, name) or ""
    return int(written) if written.isdecimal() and len(written) < 10 else default
