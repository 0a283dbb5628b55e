"""The little of a style sheet that changes the words: 10<span class="c3">6</span> may be a power."""

from collections.abc import Callable
from xml.etree.ElementTree import Element

import regex

_COMMENT = regex.compile(r"(?s)/\*.*?(?:\*/|$)")
_DECLARATION = regex.compile(r"(?i)vertical-align\s*:\s*(?:super|sub)|list-style(?:-type)?\s*:\s*none")
_SHIFT = regex.compile(r"(?i)(?<![\w-])top\s*:\s*(-?)0?\.[2-6]\d*em")  # as LibreOffice raises and lowers text
_CLASS = regex.compile(r"\s*\w*\.([\w-]+)\s*")  # a rule with any other selector is passed over


def styles_by_class(css: str) -> dict[str, str]:
    styles: dict[str, str] = {}
    for rule in _COMMENT.sub("", css).split("}"):
        selectors, _, declarations = rule.rpartition("{")
        if declaration := _DECLARATION.search(_SHIFT.sub(_as_alignment, declarations)):
            names = map(_CLASS.fullmatch, selectors.rpartition(";")[2].split(","))
            styles |= {name[1]: declaration[0] for name in names if name}
    return styles


def _as_alignment(shift: regex.Match[str]) -> str:
    return f"vertical-align: {'super' if shift[1] else 'sub'}" if "relative" in shift.string else ""


def apply_styles(page: Element, linked: Callable[[str], dict[str, str]] = lambda _: {}) -> None:
    """Copies them to the elements' own `style`. `linked` gives `styles_by_class` of the sheet at a link."""
    sheets = [styles_by_class("".join(style.text or "" for style in page.iter("style")))]
    sheets += [linked(link.attrib["href"]) for link in page.findall(".//link[@rel='stylesheet'][@href]")[:20]]
    for element in page.iterfind(".//*[@class]") if any(sheets) else ():
        styles = [sheet[name] for name in element.attrib["class"].split() for sheet in sheets if name in sheet]
        element.set("style", ";".join([*styles, element.get("style", "")]))
