"""Bytes to text."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

import chardet

# What people's programs save. With those of DOS and old Macs among them, "It costs £5" passes for Greek.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *(f"cp{page}" for page in range(1250, 1257)),
    *("iso8859-2", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def decode_text(data: bytes) -> str:
    """Raises `ValueError` if the bytes are not text."""
    found = chardet.detect(data, max_bytes=len(data) + 1, prefer_superset=True, include_encodings=_ENCODINGS)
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
