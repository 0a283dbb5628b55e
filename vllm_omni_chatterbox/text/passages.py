"""Cuts a book into passages, each of which is one request and one step of progress."""

import re
from collections.abc import Iterator

from vllm_omni_chatterbox.text.clean import paragraphs
from vllm_omni_chatterbox.text.edits import Edit
from vllm_omni_chatterbox.text.layout import CONTINUES
from vllm_omni_chatterbox.text.lexicon import Lexicon
from vllm_omni_chatterbox.text.markup import HINTED, Warn, escaped
from vllm_omni_chatterbox.text.split import split
from vllm_omni_chatterbox.text.spoken import readings
from vllm_omni_chatterbox.text.tags import VOICE_TAG

BUDGET = 900


def passages(
    book: str,
    language: str,
    *,
    normalize: bool,
    lexicon: Lexicon | None = None,
    warn: Warn = lambda _: None,
    voices: bool = False,
) -> Iterator[str]:
    """Each reads by itself as it does in the book. One that closes a paragraph ends in a line break.

    With `voices`, each begins with the voice tag that is in force.
    """
    voice = ""
    for passage in _cut(paragraphs(book, normalize=normalize, warn=warn), language, normalize, lexicon):
        source = passage.replace("\n", "\n\n")
        if normalize and paragraphs(source, normalize=True) != passage.strip():  # its words look like markup
            source = re.sub(r"(?m)^(?=.)", CONTINUES, escaped(source))
        yield source if not voice or re.match(VOICE_TAG, passage) else f"{voice}\n\n{source}"
        if voices:
            voice = [voice, *(tag[0] for tag in re.finditer(VOICE_TAG, passage))][-1]


def _cut(text: str, language: str, normalize: bool, lexicon: Lexicon | None) -> Iterator[str]:
    hinted = [Edit(*hint.span(), "") for hint in HINTED.finditer(text)]
    wholes = [hinted, lexicon.edits(text) if lexicon else [], readings(text, language) if normalize else []]
    inside = {offset for edits in wholes for start, end, _ in edits for offset in range(start + 1, end)}
    inside |= {end + 1 for edits in wholes for _, end, words in edits if text[end - 1] == "." != words[-1:]}
    passage = ""
    for piece in split(text, language, budget=BUDGET, joins=inside.__contains__):
        if passage and len(passage) + len(piece) > BUDGET:
            yield passage.replace("\n\n", "\n")
            passage = ""
        passage += piece.replace("\n", "\n\n")
    if passage:
        yield passage.replace("\n\n", "\n")
