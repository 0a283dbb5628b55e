"""What Word keeps apart from the text: the styles that make headings, and the numbers of lists."""

import re

from vllm_omni_chatterbox.documents.docx.parts import Node, attribute, child, number
from vllm_omni_chatterbox.documents.numbering import numeral

BULLET = "•"
_LONGEST_ANCESTRY = 20  # styles may be based on each other in a circle
_LIST_LEVELS = 9
_BODY_TEXT = 9  # as an outline level
_HEADING = re.compile(r"heading (\d)")
_CONTENTS = re.compile(r"(?:toc|contents|index) (?:\d+|heading)|table of figures")
_NUMERALS = {"lowerLetter": "a", "upperLetter": "A"}


class Styles:
    def __init__(self, part: Node | None) -> None:
        styles = [] if part is None else part.iterchildren("{*}style")
        self._styles = {attribute(style, "styleId"): style for style in styles}
        self._inherited: dict[tuple[str | None, ...], Node | None] = {}

    def setting(self, node: Node, *path: str) -> Node | None:
        """A paragraph's or a run's own, or else its style's. `path` begins with pPr or rPr."""
        if (properties := child(node, path[0])) is None:
            return None
        if (own := child(properties, *path[1:])) is not None:
            return own
        key = (attribute(child(properties, f"{path[0][0]}Style")), *path)
        if key not in self._inherited:
            self._inherited[key] = self._from_style(key[0], path)
        return self._inherited[key]

    def heading_level(self, paragraph: Node) -> int:
        """1 for the title, 2 for Word's first heading and so on; 0 for other text."""
        if (name := self._name(paragraph)) == "title":
            return 1
        named = _HEADING.fullmatch(name)
        outline = int(named[1]) - 1 if named else number(self.setting(paragraph, "pPr", "outlineLvl"), _BODY_TEXT)
        return min(6, outline + 2) if outline < _BODY_TEXT else 0

    def is_contents(self, paragraph: Node) -> bool:
        return bool(_CONTENTS.fullmatch(self._name(paragraph)))

    def _name(self, paragraph: Node) -> str:
        """A built-in style's name is in English, though its id is in the writer's language."""
        style = attribute(child(paragraph, "pPr", "pStyle")) or ""
        return (attribute(child(self._styles.get(style), "name")) or re.sub(r"(\d)", r" \1", style, count=1)).lower()

    def _from_style(self, name: str | None, path: tuple[str, ...]) -> Node | None:
        for _ in range(_LONGEST_ANCESTRY):
            if (style := self._styles.get(name)) is None:
                break
            if (found := child(style, *path)) is not None:
                return found
            name = attribute(child(style, "basedOn"))
        return None


class Lists:
    def __init__(self, part: Node | None) -> None:
        self._shapes, self._lists = (
            {attribute(each, f"{kind}Id"): each for each in ([] if part is None else part.iterchildren(f"{{*}}{kind}"))}
            for kind in ("abstractNum", "num")
        )
        self._counts: dict[str | None, dict[int, int]] = {}  # lists of one shape count on from each other
        self._begun: set[tuple[str | None, int]] = set()

    def next_label(self, name: str | None, depth: int) -> str:
        """Such as "2.1" or "Chapter 3", for the next item of the list `name`."""
        if (own := self._lists.get(name)) is None or depth >= _LIST_LEVELS:
            return ""
        shape = attribute(child(own, "abstractNumId"))
        levels = {
            number(level, 0, "ilvl"): level
            for each in (self._shapes.get(shape), own)
            if each is not None
            for level in each.iter("{*}lvl")
        }
        if attribute(child(levels.get(depth), "numFmt")) == "bullet":
            return BULLET
        starts = {at: number(child(level, "start"), 0) for at, level in levels.items()}
        counts = self._counts[shape] = {at: count for at, count in self._counts.get(shape, {}).items() if at <= depth}
        counts[depth] = counts[depth] + 1 if depth in counts else starts.get(depth, 1)
        for override in own.iterchildren("{*}lvlOverride") if (name, depth) not in self._begun else ():
            if number(override, 0, "ilvl") == depth:
                counts[depth] = number(child(override, "startOverride"), counts[depth])
        self._begun.add((name, depth))

        def written(place: re.Match[str]) -> str:
            at = int(place[1]) - 1
            style = attribute(child(levels.get(at), "numFmt")) or ""
            return (
                "" if style == "none" else numeral(counts.setdefault(at, starts.get(at, 1)), _NUMERALS.get(style, "1"))
            )

        return re.sub(r"%(\d)", written, (attribute(child(levels.get(depth), "lvlText")) or "")[:200])
