"""The one way from a file, or from text, to a book."""

import io
from collections.abc import Collection, Container
from pathlib import Path

from vllm_omni_chatterbox.documents.contents import OMISSIONS, Book
from vllm_omni_chatterbox.documents.encoding import decode_text
from vllm_omni_chatterbox.documents.epub import is_epub, read_epub
from vllm_omni_chatterbox.documents.headings import read_text
from vllm_omni_chatterbox.documents.subtitles import read_subtitles
from vllm_omni_chatterbox.text.documents import read_document

FORMATS = {
    "text": (".txt",),
    "Markdown": (".md", ".markdown"),
    "HTML": (".html", ".htm", ".xhtml"),
    "EPUB": (".epub",),
    "DOCX": (".docx",),
    "PDF": (".pdf",),
    "subtitles": (".srt", ".vtt"),
}


def read_book(
    source: Path | bytes | str,
    name: str = "",
    *,
    markdown: bool = True,
    keep: Collection[str] = (),
    timed: bool = False,
    cast: Container[str] | None = None,
) -> Book:
    """Reads a document in any of `FORMATS`.

    Args:
        source: A file, or an EPUB's folder; a file's bytes; or, as a `str`, the text itself.
        name: The file's name, for bytes. Without one, the content shows the format.
        markdown: Whether the chapters' text will be read as Markdown, as it is unless `normalize` is off.
        keep: Kinds of text to speak that are otherwise left out: keys of `OMISSIONS`, or "all".
        timed: For dubbing. The source must be subtitles, and the one chapter has their times.
        cast: The names that have a voice. With it, a subtitle's speaker becomes a `[voice:NAME]` tag.

    Returns:
        The chapters, the book's tags, and all that was left out.

    Raises:
        ValueError: The document is in another format, damaged, locked or past a limit. The message says which.
        OSError: The file cannot be opened.
    """
    if unknown := sorted(set(keep) - {"all", *OMISSIONS}):
        raise ValueError(f"{unknown[0]!r} is no kind of text to keep; choose from all, {', '.join(OMISSIONS)}")
    if isinstance(source, Path):
        source, name = source.read_bytes(), name or source.name
    if timed:
        text = source if isinstance(source, str) else decode_text(source)
        return Book([read_subtitles(text, speakers=cast is not None)])
    if isinstance(source, str):
        return read_text(source, markdown=markdown)
    if is_epub(name, source):
        return read_epub(io.BytesIO(source), markdown=markdown)
    return read_text(read_document(source, name), markdown=markdown)
