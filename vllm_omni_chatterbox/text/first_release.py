"""The passages into which the first release cut a book. A `.partial` folder from it is known by their fingerprint.

Nothing here may change, so it shares no code with the rest of `text`.
"""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise

import regex
import sentencex
from markdown_it import MarkdownIt
from markdown_it.token import Token

_BUDGET, _LEAST = 900, 20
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
_MARKDOWN = (
    MarkdownIt("commonmark", {"html": False, "maxNesting": 100})
    .enable(["table", "strikethrough"])
    .disable(["code", "reference"])
)
_CLOSERS = r"""["'”’»」』）)\]]*"""
_ABBREVIATION = r"\b(?:\w|\p{Lu}\p{Ll}{1,3})"
_STOP = regex.compile(rf"(?:(?<!{_ABBREVIATION})\.|[!?…]){_CLOSERS}\s+|[。！？।॥؟۔]+{_CLOSERS}\s*")
_CLAUSE = regex.compile(rf"[,;:،؛]{_CLOSERS}\s+|[，、；：—]{_CLOSERS}\s*|\s[-–]\s+")
_WORD = regex.compile(r"\s+")
_GRAPHEME = regex.compile(r"\X")
_TAG = regex.compile(r"\[[\w :=.]{1,24}\]")
_WEIGHTS = (
    (regex.compile(r"\d"), 6.0),
    (regex.compile(r"\p{Han}"), 3.0),
    (regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]"), 2.0),
    (regex.compile(r"(?=\p{L})[\p{Arabic}\p{Hebrew}\p{Devanagari}]"), 1.5),
)


def first_release_passages(book: str, language: str, *, normalize: bool) -> list[str]:
    text = _visible(book)
    if normalize:
        text = _HTML_STYLE.sub("", _HTML_BREAK.sub("\n\n", _BULLET.sub("- ", text)))
        paragraphs = list(_blocks(_MARKDOWN.parse(regex.sub(r"(?<=\w)\*(?=\w)", r"\\*", text))))
    else:
        paragraphs = regex.split(r"\n\s*\n", text)
    passages: list[str] = []
    for piece in _split(_one_a_line(paragraphs), language):
        if not passages or len(passages[-1]) + len(piece) > _BUDGET:
            passages.append("")
        passages[-1] += piece.replace("\n", "\n\n")
    return passages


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
            block += f"{token.info}. "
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


def _sentence_ends(text: str, language: str) -> list[int]:
    ends, position = [], 0
    for sentence in filter(None, map(str.strip, sentencex.segment(language, text))):
        if (start := text.find(sentence, position)) < 0:
            continue
        if position:
            ends.append(start)
        position = start + len(sentence)
    return ends


def _split(text: str, language: str) -> Iterator[str]:
    weights = [0.0, *accumulate(map(_weigh_character, text))]
    in_tags = {index for tag in _TAG.finditer(text) for index in range(tag.start() + 1, tag.end())}
    paragraphs = [match.end() for match in regex.finditer("\n", text)]
    sentences = sorted(
        paragraphs
        + [
            start + end
            for start, stop in pairwise([0, *paragraphs, len(text)])
            for end in _sentence_ends(text[start:stop], language)
        ]
    )
    sentences = [end for end in sentences if end not in in_tags]
    ranked = [sentences] + [
        [match.end() for match in pattern.finditer(text) if match.end() not in in_tags]
        for pattern in (_STOP, _CLAUSE, _WORD, _GRAPHEME)
    ]

    start = 0
    while start < len(text):
        reach = max(start + 1, bisect_right(weights, weights[start] + _BUDGET) - 1)
        first = bisect_right(weights, weights[start] + _LEAST)
        last = min(reach, bisect_right(weights, weights[-1] - _LEAST) - 1)
        if cuts := _between(paragraphs, first, last):
            end = cuts[0]
        elif reach == len(text):
            end = reach
        else:
            end = next((cuts[-1] for rank in ranked if (cuts := _between(rank, first, last))), reach)
        yield text[start:end]
        start = end


def _between(offsets: list[int], first: int, last: int) -> list[int]:
    return offsets[bisect_left(offsets, first) : bisect_right(offsets, last)]


@lru_cache(maxsize=8192)
def _weigh_character(character: str) -> float:
    return next((weight for pattern, weight in _WEIGHTS if pattern.match(character)), 1.0)
