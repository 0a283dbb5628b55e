"""Undoes what editors, browsers and chat programs do to text. The result has one paragraph a line."""

import unicodedata
from collections.abc import Iterator

import regex
from markdown_it import MarkdownIt
from markdown_it.token import Token

_LINE_BREAK = regex.compile("\r\n|[\r\v\x85\u2028]")
_PARAGRAPH_BREAK = regex.compile("[\f\u2029]")
_JOINING_LETTER = r"[\p{Arabic}\p{Devanagari}\p{Bengali}\p{Malayalam}\p{Sinhala}]"
_INVISIBLE = regex.compile(
    rf"(?<!{_JOINING_LETTER}\p{{M}}*)[\u200c\u200d]|(?![\u200c\u200d\n\t])[\p{{Cf}}\p{{Cc}}\p{{Cs}}\ufe00-\ufe0f\ufffc]"
)
_ODD_SPACE = regex.compile(r"(?! )\p{Zs}")
_LIGATURE = regex.compile("[\ufb00-\ufb06]")
_UNSPACED_LETTER = r"[\p{Han}\p{Hiragana}\p{Katakana}，。、！？]"
_WRAP_IN_UNSPACED_TEXT = regex.compile(rf"(?<={_UNSPACED_LETTER})\n(?={_UNSPACED_LETTER})")
_BULLET = regex.compile(r"^[ \t]*[•◦▪‣●][ \t]*", regex.MULTILINE)
_HTML_BREAK = regex.compile(r"</?(?:br|p|div|li|h[1-6]) ?/?>", regex.IGNORECASE)
_HTML_STYLE = regex.compile(
    r"</?(?:a|b|i|u|em|strong|span|sub|sup|code|ul|ol)(?: +\w+=[^<>]{0,500})?>", regex.IGNORECASE
)
# An indented paragraph is not code, and "[laugh]: yes" defines no link.
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    .enable(["table", "strikethrough"])
    .disable(["code", "reference"])
)


def plain_paragraphs(text: str) -> str:
    return _one_a_line(regex.split(r"\n\s*\n", _visible(text)))


def markdown_paragraphs(text: str) -> str:
    """Markup goes; every word stays, also those in code, tables and links."""
    text = _HTML_STYLE.sub("", _HTML_BREAK.sub("\n\n", _BULLET.sub("- ", _visible(text))))
    text = regex.sub(r"(?<=\w)\*(?=\w)", r"\\*", text)  # 2*3*4 is no emphasis
    return _one_a_line(list(_blocks(_MARKDOWN.parse(text))))


def _visible(text: str) -> str:
    text = _PARAGRAPH_BREAK.sub("\n\n", _LINE_BREAK.sub("\n", text))
    text = _ODD_SPACE.sub(" ", _INVISIBLE.sub("", text))
    return unicodedata.normalize("NFC", _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text))


def _one_a_line(paragraphs: list[str]) -> str:
    lines = (" ".join(_WRAP_IN_UNSPACED_TEXT.sub("", paragraph).split()) for paragraph in paragraphs)
    return "\n".join(filter(None, lines))


def _blocks(tokens: list[Token]) -> Iterator[str]:
    block = ""
    for token in tokens:
        if token.type == "list_item_open" and token.info:
            block += f"{token.info}. "  # it may be a year that begins a line
        elif token.type == "inline":
            block += _words(token)
        elif token.type in ("td_open", "th_open") and block:
            block += ", "
        elif token.type == "fence":
            yield block + token.content
            block = ""
        elif token.type in ("paragraph_close", "heading_close", "tr_close", "list_item_close"):
            yield block
            block = ""


def _words(token: Token) -> str:
    if token.children:
        return "".join(map(_words, token.children))
    return "\n" if token.type.endswith("break") else token.content
