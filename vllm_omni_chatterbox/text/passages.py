"""Cuts a book into passages, each of which is one request and one step of progress."""

from collections.abc import Iterator

from vllm_omni_chatterbox.text.clean import markdown_paragraphs, plain_paragraphs
from vllm_omni_chatterbox.text.split import split

BUDGET = 900


def passages(book: str, language: str, *, normalize: bool) -> Iterator[str]:
    """Markup is gone from them already. One that closes a paragraph ends in a line break."""
    paragraphs = markdown_paragraphs(book) if normalize else plain_paragraphs(book)
    passage = ""
    for piece in split(paragraphs, language, budget=BUDGET):
        if passage and len(passage) + len(piece) > BUDGET:
            yield passage
            passage = ""
        passage += piece.replace("\n", "\n\n")
    if passage:
        yield passage
