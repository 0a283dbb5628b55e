"""Text that remembers where each of its characters came from."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple


class Edit(NamedTuple):
    start: int
    end: int
    words: str


def edited(text: str, edits: Iterable[Edit]) -> str:
    """The edits are in order and do not overlap."""
    parts, position = [], 0
    for start, end, words in edits:
        parts += [text[position:start], words]
        position = end
    return "".join(parts) + text[position:]


@dataclass(frozen=True)
class Traced:
    """`text[i]` stands for `source[starts[i] : ends[i]]`."""

    text: str
    starts: Sequence[int]
    ends: Sequence[int]

    @classmethod
    def of(cls, source: str) -> "Traced":
        return cls(source, range(len(source)), range(1, len(source) + 1))

    def edit(self, edits: Sequence[Edit]) -> "Traced":
        if not edits:
            return self
        starts: list[int] = []
        ends: list[int] = []
        position = 0
        for start, end, words in edits:
            starts += [*self.starts[position:start], *[self.starts[start]] * len(words)]
            ends += [*self.ends[position:start], *[self.ends[end - 1]] * len(words)]
            position = end
        return Traced(edited(self.text, edits), [*starts, *self.starts[position:]], [*ends, *self.ends[position:]])

    def index(self, offset: int) -> int:
        """Where the words begin that come from the source at `offset` or later."""
        return bisect_left(self.starts, offset)

    def joins(self, offset: int) -> bool:
        """Whether the source on both sides of `offset` is read as one thing."""
        index = self.index(offset)
        return index > 0 and self.ends[index - 1] > offset
