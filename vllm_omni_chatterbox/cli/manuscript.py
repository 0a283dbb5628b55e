"""What `say` is given to read: an argument, a file or standard input, as a book."""

import io
import logging
import sys
from argparse import Namespace
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from vllm_omni_chatterbox.audio.container import read_cover
from vllm_omni_chatterbox.book.cast import Cast
from vllm_omni_chatterbox.book.dubbing import read_subtitles
from vllm_omni_chatterbox.documents.contents import Book
from vllm_omni_chatterbox.documents.epub import SIGNATURE_BYTES, is_epub, read_epub
from vllm_omni_chatterbox.documents.headings import read_text
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.text.documents import read_document
from vllm_omni_chatterbox.text.files import decode_text
from vllm_omni_chatterbox.text.languages import language_code

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Manuscript:
    book: Book  # its language is one of our codes, or None
    chosen: list[int]  # the chapters to make, from 0
    cast: Cast
    raw: str | None  # a text as it was saved, by which the first release knew a draft


def comes_from_stdin(args: Namespace) -> bool:
    if args.text is not None and args.file is not None:
        raise ValueError("give the text or --file, not both")
    if args.text not in (None, "-") or args.file not in (None, "-"):
        return False
    if sys.stdin.isatty() and "-" not in (args.text, args.file):
        raise ValueError("give the text to speak, or --file, or pipe text in")
    return True


def read_manuscript(args: Namespace) -> Manuscript:
    with blame(str(args.cast)):
        cast = Cast.read(args.cast) if args.cast else Cast()
    is_piped = comes_from_stdin(args)
    with blame("standard input" if is_piped else args.file or "input"):
        book, raw = _read(args, is_piped)
        book = cast.tagged(book)
    if not any(text.strip() for chapter in book.chapters for text, _ in chapter.pieces()):
        raise InvalidRequest("input", "there is no text to speak")
    with blame(str(args.cover)):
        cover = read_cover(args.cover.read_bytes()) if args.cover else book.cover
    title, author = args.title or book.title, args.author or book.author
    book = replace(book, title=title, author=author, cover=cover, language=_language(book, args.language))
    return Manuscript(book, _chosen(args.chapters, len(book.chapters)), cast, raw)


def _read(args: Namespace, is_piped: bool) -> tuple[Book, str | None]:
    markdown, name = args.normalize is not False, "" if is_piped else args.file
    if name is None:
        text = raw = args.text
    else:
        with nullcontext(sys.stdin.buffer) if is_piped else Path(name).expanduser().open("rb") as file:
            data = file.read(SIGNATURE_BYTES)
            if is_epub(name, data) and not args.timed:
                return read_epub(file if file.seekable() else io.BytesIO(data + file.read()), markdown=markdown), None
            data += file.read()
        text = read_document(data, name)
        raw = decode_text(data)
    if args.timed:
        return Book([read_subtitles(raw, speakers=bool(args.cast))]), None
    return read_text(text, markdown=markdown), raw


def _language(book: Book, chosen: str | None) -> str | None:
    for name in filter(None, (chosen, book.language)):
        with suppress(ValueError):
            return language_code(name)
    if book.language and not chosen and book.language.lower() != "und":
        logger.warning("The book's language, %s, is not one of Chatterbox's; --language chooses one", book.language)
    return None


def _chosen(ranges: list[tuple[int, int | None]] | None, count: int) -> list[int]:
    if beyond := [number for first, last in ranges or [] if (number := last or first) > count]:
        raise InvalidRequest(
            "chapters", f"there is no chapter {beyond[0]}, as the book has {count}; --dry-run lists them"
        )
    return sorted({index for first, last in ranges or [(1, None)] for index in range(first - 1, last or count)})
