"""Bytes to text."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

import chardet

_ASCII_LOOKALIKES = ("utf-7", "hz")  # nobody saves in these, and plain text such as "+AGE-" passes for them


def decode_text(data: bytes) -> str:
    """Raises `ValueError` if the bytes are not text."""
    found = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True, exclude_encodings=_ASCII_LOOKALIKES)
    try:
        text = data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not text, or its encoding is damaged ({error}); save it as UTF-8") from error
    if "\0" in text:
        raise ValueError("it is not plain text; export it as a .txt or .md file")
    return text


def decode_text_stream(blocks: Iterable[bytes]) -> Iterator[str]:
    """For text that is still being written, which is too short to judge: UTF-8, or UTF-16 with its mark."""
    source, start = iter(blocks), b""
    while start in (b"", b"\xff", b"\xfe") and (block := next(source, None)):
        start += block
    encoding = "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"
    try:
        yield from codecs.iterdecode(chain([start], source), encoding)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"the text is not valid {error.encoding}; give it as --file, which takes other encodings"
        ) from error
