"""A chapter's large first letter, which is often a picture or a box of its own."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from vllm_omni_chatterbox.documents.paragraphs import Paragraph

PICTURED = "\6"  # follows a letter that comes from a picture's description

_PICTURED_LETTER = regex.compile(rf"(\W?\p{{L}}['’]?){PICTURED}")
_REST_OF_A_WORD = regex.compile(r"\p{Lu}+\b|\p{Ll}+")
_WORD = regex.compile(r"\p{L}+")
_ALSO_A_WORD = "AIOY"
_COMMON_WORDS = "about after all an and as at if in is it of on once one our out yes yet you"


def join_drop_caps(paragraphs: Sequence[Paragraph]) -> None:
    """Makes each such letter part of its word."""
    if not any(PICTURED in paragraph.text for paragraph in paragraphs):
        return
    words = words_in(paragraph.text for paragraph in paragraphs)
    for paragraph, following in pairwise([*paragraphs, Paragraph()]):
        if letter := _PICTURED_LETTER.match(paragraph.text):
            rest = paragraph.text[letter.end() :]
            if not rest and _REST_OF_A_WORD.match(following.text.lstrip("\"'“‘")):
                paragraph.text, following.text = "", joined_word(letter[1], f" {following.text}", words)
            elif rest:
                paragraph.text = joined_word(letter[1], rest, words)
        paragraph.text = paragraph.text.replace(PICTURED, "")


def words_in(texts: Iterable[str]) -> set[str]:
    return set(_WORD.findall(" ".join([*texts, _COMMON_WORDS]).lower()))


def joined_word(letter: str, rest: str, words: set[str]) -> str:
    """The page's words decide between "I" + "T was" and "I" + "WAS", and between "W" + "WHEN" and "L" + "LOYD"."""
    if not (first := _WORD.search(rest, 0, 40)):
        return letter + rest
    tail, capital = first[0].lower(), letter.strip("\"'“‘’«„¿¡")
    makes_a_word = capital.lower() + tail in words
    if first[0].startswith(capital) and not makes_a_word:  # the text has the letter too, for a style sheet to hide
        return rest.lstrip()
    stands_alone = rest[0].isspace() and capital in _ALSO_A_WORD and not makes_a_word
    return letter + (rest if stands_alone else rest.lstrip())
