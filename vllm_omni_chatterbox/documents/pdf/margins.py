"""What stands above and below a page's text: running heads and page numbers."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import regex

from vllm_omni_chatterbox.documents.headings import HEADING
from vllm_omni_chatterbox.documents.numbering import value_of
from vllm_omni_chatterbox.documents.pdf.lines import PdfLine

ROWS_AT_AN_EDGE = 3
LEAST_GAP = 1.45  # from a running head's baseline to the text's, in multiples of its size
LARGEST_TYPE = 1.25  # of a running head, in multiples of the text's
MOST_WORDS = 12  # in one that is known by its place alone
_NUMBER = r"\d{1,5}|(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})(?<=[ivx])|xl"
_NUMBER_AT_AN_END = regex.compile(
    rf"^\W*({_NUMBER})\b(?!\.\d)|\b(?<!\d\.)({_NUMBER})(?: ?(?:of|von|de|sur|/) ?\d+)?\W*$"
)
_PAGE_NUMBER = regex.compile(
    rf"[-–—\[( ]*(?i:(?:page|seite|página|p\.) )?(?:{_NUMBER})(?: ?(?:of|von|de|sur|/) ?\d+)?[-–—\]) ]*"
)


@dataclass
class _Row:
    page: int
    lines: list[PdfLine]
    text: str

    @cached_property
    def wording(self) -> str:
        return "".join(filter(str.isalpha, self.text)).casefold()

    @cached_property
    def keys(self) -> set[tuple[str, int]]:
        """What it shares with the same head on other pages: its words, or how its number differs from the page's."""
        numbers = [value_of(match[1] or match[2]) for match in _NUMBER_AT_AN_END.finditer(self.text[:300])]
        is_heading = HEADING.fullmatch(self.text) and len(numbers) == 1 and len(self.text.split()) == 2
        return {(self.text, 0), *(("", number - self.page) for number in numbers if not is_heading)}


def take_margins(pages: list[list[PdfLine]], body_size: float) -> list[list[tuple[str, str]]]:
    """Takes them out of `pages`, and returns each page's own: the kind of omission, and the text.

    A height on the page is a margin's if most of what stands there is repeated, or counts the pages.
    """
    heights: defaultdict[int, list[_Row]] = defaultdict(list)
    edges = [row for number, lines in enumerate(pages) for row in _edge_rows(number, lines, body_size)]
    for row in edges:
        heights[round(row.lines[0].y)].append(row)
    occupied = Counter(y for lines in pages for y in {round(line.y) for line in lines})
    wordings = Counter(row.wording for row in edges)
    taken: list[list[tuple[str, str]]] = [[] for _ in pages]
    for y, rows in sorted(heights.items()):
        near = [row for close in (y - 1, y, y + 1) for row in heights.get(close, ())]
        counts = Counter(key for row in near for key in row.keys)
        repeated = {id(row) for row in near if any(counts[key] > 1 for key in row.keys)}
        share = len(repeated) / sum(occupied[close] for close in (y - 1, y, y + 1))
        for row in rows:
            is_number = bool(_PAGE_NUMBER.fullmatch(row.text))
            is_head = share > 0.5 and (id(row) in repeated or share > 0.7 and len(row.text.split()) <= MOST_WORDS)
            # On a scan's pages, a head's height varies.
            is_head |= len(row.wording) > 20 and wordings[row.wording] > max(2, len(pages) / 4)
            is_last = is_number and row.lines[0].y >= max(line.y for line in pages[row.page])
            if is_head or is_last and (id(row) in repeated or row.text.strip("-–— ") == str(row.page + 1)):
                taken[row.page].append(("page-numbers" if is_number else "running-heads", row.text))
                gone = set(row.lines)
                pages[row.page] = [line for line in pages[row.page] if line not in gone]
    return taken


def rows_of(lines: list[PdfLine]) -> list[list[PdfLine]]:
    """The lines that share a baseline, from the top down and each row from the left."""
    rows: list[list[PdfLine]] = []
    for line in sorted(lines, key=lambda line: line.y):
        if not rows or line.y - rows[-1][0].y > 0.3 * line.size:
            rows.append([])
        rows[-1].append(line)
    return [sorted(row, key=lambda line: line.left) for row in rows]


def _edge_rows(page: int, lines: list[PdfLine], body_size: float) -> Iterator[_Row]:
    """The first and the last few rows, as far as a gap sets them apart from the rest."""
    rows, chosen = rows_of(lines), set()
    for order in (range(len(rows)), range(len(rows) - 1, -1, -1)):
        for count, at in enumerate(order[:ROWS_AT_AN_EDGE], 1):
            if max(line.size for line in rows[at]) > LARGEST_TYPE * body_size:
                break
            if count == len(rows) or abs(rows[order[count]][0].y - rows[at][0].y) > LEAST_GAP * body_size:
                chosen |= set(order[:count])
    return (_Row(page, rows[at], " ".join(line.text for line in rows[at])) for at in sorted(chosen))
