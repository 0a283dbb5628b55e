"""Gives the speech of a novel's characters to a second voice."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

import regex

from vllm_omni_chatterbox.text.clean import LINE_BREAK
from vllm_omni_chatterbox.text.edits import Edit, edited
from vllm_omni_chatterbox.text.quotations import Span, quoted_speech
from vllm_omni_chatterbox.text.tags import VOICE_TAG, voice_name, voice_tag

# Headings, code, tags and links' addresses
_NO_PROSE = regex.compile(
    r"(?m)^ *#{1,6} .*|^ *```[^`\n]*\n(?:(?! *```).*\n)*+ *```|`[^`\n]{1,200}`|(?<!\\)</?[A-Za-z][^<>]{0,500}>"
    r"|\]\([^()\n]{0,2000}\)|\[(?i:pause)[^\[\]\n]{0,32}\]"
)
_DASH = "(?:--|[—–―-])"
_PARAGRAPH_BREAK = regex.compile(
    rf"\n(?:[ \t>]*+\n)+|\n(?<=[\p{{Term}}…\"”’»“«」—\0] {{0,4}}\\?\n)(?=[ \t\u3000]*+\\?{_DASH})"
)
_LEADING_DASH = regex.compile(rf"[\s>\0]*+\\?(?P<dash>{_DASH})(?![-—–―\d])\s*")
_ENDS_A_SENTENCE = regex.compile(r"(?<=[\p{Term}…—][\W_]{0,80})")

# Where a dash begins a speech, these set the narrator's words apart with further dashes.
_ANY_DASH = regex.compile(rf"(?:(?<=\s){_DASH}|--|[—–―]|-(?=[\s.,;:]))[.,;:]?\s*")
_DASH_AFTER_A_STOP = regex.compile(rf"(?<=[\p{{Term}}…]\s*){_DASH}\s*")  # another dash stands for "is"
_NARRATORS_DASH = {
    **dict.fromkeys(("ca", "es", "hu", "it", "pl", "pt", "ro", "vi"), _ANY_DASH),
    **dict.fromkeys(("bg", "ru", "uk"), _DASH_AFTER_A_STOP),
}
# These set them apart with commas alone.
_NARRATORS_CLAUSE = {
    language: regex.compile(rf"(?<=[,!?…]\s+)(?:{verbs})\b[^,.:;!?…»]*+[,.:;…]*\s*")
    for language, verbs in {
        "da": "sagde|siger|spurgte|spørger|svarede|svarer|råbte|hviskede",
        "en": r"(?:(?:s?he|they|\p{Lu}\w+(?: \p{Lu}\w+)?) )?(?:said|asked|cried|answered|replied)(?! (?:that|to|it))",
        "fi": r"(?:\w+ )?(?:sanoi|kysyi|vastasi|huusi|kuiskasi|totesi)",
        "fr": r"(?:[smt]['’]|(?:se|lui|me|leur) )?"
        r"(?:(?!est|faut|a-)\p{Ll}+-(?:t-)?(?:ils?|elles?|je)\b(?![^.,;:!?]*+\?)"
        "|dit|fit|demanda|répondit|reprit|ajouta|murmura|cria|écria|exclama|répliqua|continua|répéta|déclara|souffla"
        "|soupira|lança|poursuivit|interrompit)",
        "no": "sa|sier|spurte|spør|svarte|svarer|ropte|hvisket",
        "sv": "sa|sade|säger|frågade|frågar|svarade|svarar|ropade|viskade|skrek",
        "tr": "dedi|diye",
    }.items()
}
_NARRATE_INSIDE_QUOTES = {"bg", "fr", "ru", "uk"}
_TYPE_A_HYPHEN_FOR_THE_DASH = {*_NARRATORS_DASH, *_NARRATORS_CLAUSE} - {"en"}  # elsewhere it begins a list's item


def with_dialogue_voice(texts: Iterable[str], name: str, language: str) -> Iterator[str]:
    """The texts of one book, with `[voice:NAME]` and `[/voice]` around their quoted speech.

    What a voice tag has already given to a voice stays with it, also from one text to the next.
    """
    voice = None
    for written in texts:
        text, parts, position = LINE_BREAK.sub("\n", written), [], 0
        for tag in [*re.finditer(VOICE_TAG, text), None]:
            part = text[position : tag and tag.start()]
            parts.append(edited(part, _tags(part, name, language)) if voice is None else part)
            if tag:
                parts.append(tag[0])
                position, voice = tag.end(), voice_name(tag)
        yield "".join(parts)


def _tags(text: str, name: str, language: str) -> Iterator[Edit]:
    prose = _NO_PROSE.sub(lambda markup: "\0" * len(markup[0]), text)
    breaks = [(0, 0), *(gap.span() for gap in _PARAGRAPH_BREAK.finditer(prose)), (len(prose), 0)]
    paragraphs = [prose[start:end] for (_, start), (end, _) in pairwise(breaks)]
    for (_, offset), paragraph, quoted in zip(breaks, paragraphs, quoted_speech(paragraphs, language), strict=False):
        for start, end in _speeches(paragraph, quoted, language):
            if any(map(str.isalnum, words := paragraph[start:end].rstrip(" \n\\"))):
                yield Edit(offset + start, offset + start, f"{voice_tag(name)} ")
                yield Edit(offset + start + len(words), offset + start + len(words), f" {voice_tag(None)} ")


def _speeches(paragraph: str, quoted: list[Span], language: str) -> list[Span]:
    dash = _LEADING_DASH.match(paragraph)
    if (
        dash
        and (dash["dash"] != "-" or language in _TYPE_A_HYPHEN_FOR_THE_DASH)
        and _ENDS_A_SENTENCE.match(paragraph, len(paragraph))  # not the author's name under an epigraph
    ):
        end = quoted[0][1] if quoted and quoted[0][0] < dash.end() else len(paragraph)  # inside a French quotation
        quoted = [(dash.end(), end), *(span for span in quoted if span[0] >= end)]
    elif language not in _NARRATE_INSIDE_QUOTES:
        return quoted
    return [own for span in quoted for own in _without_the_narrator(paragraph, *span, language)]


def _without_the_narrator(paragraph: str, start: int, end: int, language: str) -> Iterator[Span]:
    if dash := _NARRATORS_DASH.get(language):
        dashes = list(dash.finditer(paragraph, start, end))
        closes = [*(closing.end() for closing in dashes[1::2]), end]
        asides = [(opening.start(), close) for opening, close in zip(dashes[::2], closes, strict=False)]
    else:
        clause = _NARRATORS_CLAUSE.get(language)
        asides = [found.span() for found in clause.finditer(paragraph, start, end)] if clause else []
    for (_, first), (last, _) in pairwise([(0, start), *asides, (end, 0)]):
        yield first, last
