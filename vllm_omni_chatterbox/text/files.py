"""Reads text however it was saved."""

import codecs
from collections.abc import Iterable, Iterator
from itertools import chain

from charset_normalizer import from_bytes

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # before UTF-16, whose mark begins it
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
MOST_ACCENTS_IN_WESTERN_TEXT = 0.3


def decode_text(data: bytes) -> str:
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        raise ValueError(f"it is not text, or its encoding is damaged ({error}); save it as UTF-8") from error
    if "\0" in text or text.startswith(("%PDF-", "{\\rtf", "PK\3\4")):
        raise ValueError("it is not plain text; export it as a .txt or .md file")
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    even, odd = data[::2].count(0), data[1::2].count(0)
    if abs(even - odd) > len(data) / 20:
        return "utf-16-be" if even > odd else "utf-16-le"
    try:
        data.decode("utf-8")
    except UnicodeDecodeError:
        # A detector mistakes short Western text for its neighbours, so it is asked only about other scripts.
        if sum(byte > 127 for byte in data) > MOST_ACCENTS_IN_WESTERN_TEXT * len(data) > 5:
            guess = from_bytes(data).best()
            return guess.encoding if guess else "utf-8"
        return "cp1252"
    return "utf-8"


def decode_text_stream(blocks: Iterable[bytes]) -> Iterator[str]:
    """For text that is still being written. A byte-order mark decides the encoding, which is otherwise UTF-8."""
    source, start = iter(blocks), b""
    while any(mark.startswith(start) and mark != start for mark, _ in _MARKS) and (block := next(source, None)):
        start += block
    encoding = next((encoding for mark, encoding in _MARKS if start.startswith(mark)), "utf-8")
    try:
        yield from codecs.iterdecode(chain([start], source), encoding)
    except UnicodeDecodeError as error:
        raise ValueError(f"the text is not valid {encoding}; give it as --file, which takes other encodings") from error
