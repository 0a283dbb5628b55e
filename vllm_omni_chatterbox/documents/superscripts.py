"""Small raised and lowered text: a power, a fraction, cents, a word's ending or a footnote's mark.

What stands on both sides decides, so a reader brackets such text with the signs below and resolves a whole paragraph.
"""

from collections.abc import Callable

import regex

RAISED, LOWERED, LINKED, NOTE, END = "\1\2\3\4\5"

_BRACKETED = regex.compile(
    rf"(?P<how>[{RAISED}-{NOTE}])(?P<text>[^{RAISED}-{END}]*){END}"
    r"|(?<=\p{L}[.,;:!?][\"'”’»]?|\])(?P<text>\[\d{1,3}\])(?!\()"  # a mark that was typed
)
_FRACTION = regex.compile(
    rf"{RAISED}(\d+){END} ?[/⁄∕] ?{LOWERED}(\d+){END}|{RAISED}(\d+){END}[/⁄∕](\d+)|(?<!\d)(\d)[/⁄∕]{LOWERED}(\d+){END}"
)
_CENTS = regex.compile(
    rf"(?<=\p{{Sc}} ?\d[\d,]{{0,12}})(?P<point>\.?){RAISED}[.,]?(?P<cents>\d\d){END}"
    rf"|(?<=\d)(?P<point>[.,]?){RAISED}[.,]?(?P<cents>\d\d){END}(?= ?\p{{Sc}})"
)
_SIGNS = regex.compile(r"[*∗†‡§¶↩\ufe0e\ufe0f]+")
_IN_SQUARE_BRACKETS = regex.compile(r"\[(?:\d{1,4}|\p{L}|[ivx]{1,5}|[*†‡§]+)\]")
_NUMBERS = regex.compile(r"[({]?\d{1,4}(?:[,–-] ?\d{1,4})*[)}]?|\(\p{L}\)")
_EXPONENT = regex.compile(r"[-−–+]?\d+[-−+]?|[-−+]")
_UNITS = (
    r"(?:kilo|centi|zenti|milli|mili)?m[eèé]t(?:er|re|ro|ri)[sn]?|miles?|feet|foot|inch(?:es)?|yards?|sec(?:ond)?s?"
    r"|[kcdmµμn]m|ft|yd|mi|mol|sin|cos|tan|log|[ксдм]?м"
)
_SHORT_WORDS = "a[hmnst]|b[ey]|[dgnst]o|[hmw]e|i[fnst]|my|o[fhnr]|u[ps]|[dlst]e|[eè]s|er|l[ao]"
# What a power may follow: a number that is no year, a unit, a variable or a sum in brackets.
_BASE = regex.compile(
    rf"(?r)(?:(?<![\d.,])(?!1[5-9]\d\d$|20\d\d$)\d[\d.,]*(?<=\d)|(?<!\p{{L}})(?i:{_UNITS})|\d ?in|[米里尺]"
    rf"|(?<![\p{{L}}'’])(?!(?i:{_SHORT_WORDS})$)[\p{{Latin}}\p{{Greek}}]{{1,2}}|\((?:(?!\p{{L}}{{3}})[^()])+\))$"
)
# A linked number is a note's only where it clings to a word or a sentence, unlike in "p.12", "10–12" or "§4".
_END_OF_WORDS = regex.compile(r"""(?r)(?:\p{Ll}{4}[.,;:]?|\p{L}[.,!?]?["”’»]|\p{L}[!?]|[。！？])$""")
_STOP = regex.compile(r"""(?r)\p{L}{3}[.,;:!?]["'”’»]?$""")
_UP = str.maketrans("0123456789-−–+", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻⁻⁺")
_DOWN = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_ORDINAL_ENDING = regex.compile(r"(?i)st|nd|rd|th|d|[eè](?:re?|me)?s?|[oa]s?|h|te[nr]?|de|ste")
_CONTEXT = 40  # characters


def resolved(text: str, note: Callable[[str], str]) -> str:
    """`text` in plain Unicode. `note` is given each footnote's mark, and returns what takes its place."""
    if END not in text and "[" not in text:
        return text
    text = _FRACTION.sub(lambda parts: _apart(parts) + "⁄".join(filter(None, parts.groups())), text)
    text = _CENTS.sub(lambda price: (price["point"] or ".") + price["cents"], text)

    def resolve(match: regex.Match[str]) -> str:
        how, small = match["how"], match["text"]
        before, after = text[max(0, match.start() - _CONTEXT) : match.start()], text[match.end() : match.end() + 2]
        if how == LOWERED:
            return lowered(small)
        if how is None and before.endswith("]") and not _STOP.search(before.rstrip("[]0123456789")):
            return small  # an index, as in a[1][2]
        if how in (NOTE, None) or _SIGNS.fullmatch(small.replace("§", "x")) or _IN_SQUARE_BRACKETS.fullmatch(small):
            return note(small)
        if how == LINKED:
            is_mark = _NUMBERS.fullmatch(small) and _END_OF_WORDS.search(before) and not after[:1].isalnum()
            return note(small) if is_mark else small
        return _raised(small, before.replace(END, ""), after, note)

    return _BRACKETED.sub(resolve, text)


def power(exponent: str) -> str:
    if _EXPONENT.fullmatch(exponent):
        return exponent.translate(_UP)
    return f"^{exponent}" if exponent.isalnum() else f"^({exponent})"


def lowered(index: str) -> str:
    return index.translate(_DOWN) if index.isdecimal() else f" {index} "


def _raised(small: str, before: str, after: str, note: Callable[[str], str]) -> str:
    if not before[-1:].strip():  # a verse's number, or an isotope's
        return note(small) if _STOP.search(before.rstrip()) and not after[:1].isalpha() else f"{small} "
    if before[-1].isdecimal() and small in ("o", "0") and after.strip()[:1] in ("C", "F"):
        return "°"
    if small.isalpha() and (len(small) > 1 or before[-1].isupper() or small in "oa") and not _STOP.search(before):
        return {"TM": "™"}.get(small, small)  # 1st, Mme, XIXe
    if before[-1].isdecimal() and _ORDINAL_ENDING.fullmatch(small):
        return small
    if _BASE.search(before) and any(map(str.isalnum, small)) or regex.fullmatch(r"[-−–]\d+|\d?[-−+]", small):
        return power(small)
    return note(small) if _NUMBERS.fullmatch(small) or small.isalpha() and _STOP.search(before) else small


def _apart(fraction: regex.Match[str]) -> str:
    """The space between a whole number and its fraction."""
    return " " * fraction.string[fraction.start() - 1 : fraction.start()].isdecimal()
