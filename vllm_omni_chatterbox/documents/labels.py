"""Checks what a document says about itself, which goes on to terminals, file names and tags."""

from dataclasses import replace
from typing import Any

import regex

from vllm_omni_chatterbox.documents.contents import Book, Omission
from vllm_omni_chatterbox.text.clean import visible
from vllm_omni_chatterbox.text.languages import find_language, script_warning

_SAMPLE = 500  # characters from each chapter
_TAGS = ("title", "author", "language", "series", "series_index", "publisher", "description")
_NOBODY = regex.compile(  # whom programs name as the author
    r"(?i)admin(?:istrator)?|(?-i:anonymous)|unknown(?: author)?|owner|author"
    r"|un-named|python-docx|(?:microsoft office |windows )?user"
)
# The scripts that only one of the model's languages uses. Japanese comes before Chinese, whose signs it shares.
_SCRIPTS = {"ja": "Hiragana", "ko": "Hangul", "zh": "Han", "ru": "Cyrillic", "el": "Greek"}
_SCRIPTS |= {"he": "Hebrew", "ar": "Arabic", "hi": "Devanagari"}


def with_fit_labels(book: Book) -> Book:
    """Each label is one line without control characters, and the language is one that the text can be in."""
    tags: dict[str, Any] = {name: _one_line(value) or None for name in _TAGS if (value := getattr(book, name))}
    chapters = [replace(chapter, title=_one_line(chapter.title)) for chapter in book.chapters]
    left_out = tuple(Omission(each.kind, _one_line(each.text)) for each in book.left_out)
    if _NOBODY.fullmatch(tags.get("author") or ""):
        tags["author"] = None
    if tags.get("title") in ("Unknown", "Unknown Title", "Untitled"):
        tags["title"] = None
    book = replace(book, chapters=chapters, left_out=left_out, **tags)
    return replace(book, language=_language(book))


def _language(book: Book) -> str | None:
    """Many tools declare English, whatever the book is in."""
    if not book.language or not (declared := find_language(book.language)):
        return book.language
    middles = (chapter.text[max(0, len(chapter.text) - _SAMPLE) // 2 :][:_SAMPLE] for chapter in book.chapters)
    if not script_warning(sample := " ".join(middles), declared):
        return book.language
    least = sum(map(str.isalpha, sample)) / 10
    return next(
        (code for code, script in _SCRIPTS.items() if len(regex.findall(rf"\p{{{script}}}", sample)) > least), None
    )


def _one_line(text: str) -> str:
    return text if text.isascii() and text.isprintable() else " ".join(visible(text).split())
