"""Files that pair one thing with another, such as a lexicon or a cast: two columns, or a JSON object."""

import csv
import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vllm_omni_chatterbox.documents.encoding import decode_text
from vllm_omni_chatterbox.text.lexicon import Lexicon

LARGEST_FILE = 8 * 2**20
_SEPARATORS = "\t;,|=:"
_ROWS_TO_JUDGE = 200  # for the separator
_LONGEST_PLAIN_WORD = 7  # a longer header, such as "pronunciation", is nothing else
_JSON = re.compile(r"\{|\[\s*[\[{\"]")
_NO_ROW = re.compile(r"#(?: .*|#*)|sep=.?|```\w*|:?-{3,}:?", re.DOTALL)  # a comment, Excel's hint, Markdown

TableRow = tuple[int, list[str]]  # a line's number, and its cells


@dataclass(frozen=True)
class Columns:
    """What a table holds."""

    meaning: str  # for messages, such as "a name and its voice"
    example: str  # as JSON
    key_heads: str  # a pattern for the first column's header, in lower case
    value_heads: str


_LEXICON = Columns(
    "a word and its pronunciation",
    '{"SQL": "sequel"}',
    "words?|written|text|term|phrase|grapheme|from|original|key|name",
    "pronunciations?|alias|to|replacement|reading|value|respelling"
    "|(?:say|read|spoken|pronounced?|sounds)[ _-]?(?:as|like)?",
)


def read_lexicon(path: Path) -> Lexicon:
    """Raises `ValueError`, with the cause, for a file that is no lexicon."""
    return Lexicon.of_pairs(read_pairs(path, _LEXICON))


def read_pairs(path: Path, columns: Columns) -> list[tuple[str, str]]:
    """Each row's key and value, in the file's order and with any repeats.

    Titles, a header, comments, empty rows, empty columns and further columns are passed over.

    Raises:
        ValueError: The file is too large or has no such pairs, or a row lacks one of the two.
    """
    with path.open("rb") as file:
        data = file.read(LARGEST_FILE + 1)
    if len(data) > LARGEST_FILE:
        raise ValueError(f"it is larger than {LARGEST_FILE // 2**20} MB")
    text = decode_text(data).strip("\r\n ")
    if path.suffix.lower() == ".json" or _JSON.match(text.lstrip()):
        return _json_pairs(text, columns)
    try:
        separator = max(_SEPARATORS, key=lambda each: _fit(text, each))
        return list(_table_pairs(list(_rows(text, separator)), columns))
    except csv.Error as error:
        raise ValueError(f"it is not a table: {error}") from error


def _json_pairs(text: str, columns: Columns) -> list[tuple[str, str]]:
    try:
        pairs = json.loads(text, object_pairs_hook=tuple)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from error
    if not isinstance(pairs, tuple) or not all(isinstance(value, str) for _, value in pairs):
        raise ValueError(f"the JSON must be one object of texts, each {columns.meaning}, such as {columns.example}")
    return [(key.strip(), value.strip()) for key, value in pairs]


def _rows(text: str, separator: str) -> Iterator[TableRow]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        cells = [cell.strip() for cell in row]
        if (first := next(filter(None, cells), "")) and not _is_remark(first, cells, separator):
            yield reader.line_num, cells


def _is_remark(first: str, cells: list[str], separator: str) -> bool:
    """ "#" with a cell beside it is an entry for that sign, or the header of the rows' numbers."""
    return bool(_NO_ROW.fullmatch(first if first != "#" else separator.join(cells))) or (first, separator) == (
        "sep",
        "=",
    )


def _fit(text: str, separator: str) -> int:
    """How many of the first rows the separator divides."""
    return sum(_filled(cells) > 1 for (_, cells), _ in zip(_rows(text, separator), range(_ROWS_TO_JUDGE), strict=False))


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _table_pairs(rows: list[TableRow], columns: Columns) -> Iterator[tuple[str, str]]:
    """Only rows of one cell are titles, so no entry is ever taken for one."""
    start = next((at for at, (_, cells) in enumerate(rows) if _filled(cells) > 1), None)
    if start is None:
        raise ValueError(f"it needs two columns: {columns.meaning}")
    rows, header, last_line = rows[start:], None, -1
    used = sorted({at for _, cells in rows for at, cell in enumerate(cells) if cell})
    # Two cells in each row may be lined up with any number of tabs.
    places = None if all(_filled(cells) == 2 for _, cells in rows) else (used[0], used[1])
    for line, cells in rows:
        is_apart, last_line = line > last_line + 1, line
        # Amid the entries, a row such as "key,say" is one of them.
        if (named := _named_columns(cells, columns)) and (
            is_apart or cells == header or len(cells[named[1]]) > _LONGEST_PLAIN_WORD
        ):
            places, header = named, cells
            continue
        pair = [cells[at] if at < len(cells) else "" for at in places] if places else list(filter(None, cells))
        if not all(pair):
            raise ValueError(f"line {line}, the row of {next(filter(None, cells))[:40]!r}, is not {columns.meaning}")
        yield pair[0], pair[1]


def _named_columns(cells: list[str], columns: Columns) -> tuple[int, int] | None:
    key, value = (
        next((at for at, cell in enumerate(cells) if re.fullmatch(heads, cell.lower())), None)
        for heads in (columns.key_heads, columns.value_heads)
    )
    return None if key is None or value is None else (key, value)
