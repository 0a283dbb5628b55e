"""A user's own pronunciations: written words, and what to say for them."""

from collections.abc import Iterable, Mapping

import regex

from vllm_omni_chatterbox.text.clean import visible
from vllm_omni_chatterbox.text.edits import Edit

MOST_ENTRIES = 50_000
LONGEST_WRITTEN = 100
MOST_WORDS = 12  # each mark counts as one, and so does each character of a script without spaces
LONGEST_SPOKEN = 200

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Hangul}"  # Korean joins its particles to the word
_TOKEN = regex.compile(rf"(?V1)[[\w--_]--[{_UNSPACED}]]+|\S")


class Lexicon:
    """Entries match whole words, the longest first. One with a capital matches only as written, or all in capitals."""

    def __init__(self, entries: Mapping[str, str], *, under: "Lexicon | None" = None) -> None:
        """`entries` win over those of `under`, which is shared and not copied."""
        if not isinstance(entries, Mapping):
            raise ValueError('pronunciations are a mapping, such as {"SQL": "sequel"}')
        if len(entries) > MOST_ENTRIES:
            raise ValueError(f"there are {len(entries):,} pronunciations, and the most is {MOST_ENTRIES:,}")
        spoken_by_written = dict(map(_checked, entries.items()))
        capitals = {written.upper(): spoken for written, spoken in spoken_by_written.items()}
        # The beginnings of all entries, so that a search stops as soon as none can follow.
        beginnings = {w[: token.end()].casefold() for w in spoken_by_written for token in _TOKEN.finditer(w)}
        self._layers: list[tuple[dict[str, str], set[str]]] = [
            *([(capitals | spoken_by_written, beginnings)] if entries else []),
            *(under._layers if under else []),
        ]
        self.entries: Mapping[str, str] = spoken_by_written  # this layer's own

    @classmethod
    def of_pairs(cls, pairs: Iterable[tuple[str, str]]) -> "Lexicon":
        """As from a file, where a word may by mistake be given twice."""
        entries: dict[str, str] = {}
        for written, spoken in map(_checked, pairs):
            if entries.setdefault(written, spoken) != spoken:
                raise ValueError(f"{written!r} is given twice, as {entries[written]!r} and as {spoken!r}")
        return cls(entries)

    def overlaid(self, entries: Mapping[str, str] | None) -> "Lexicon":
        """It costs what `entries` cost, however large this one is."""
        return Lexicon(entries, under=self) if entries else self

    def edits(self, text: str) -> list[Edit]:
        edits: list[Edit] = []
        tokens = [token.span() for token in _TOKEN.finditer(text)] if self._layers else []
        for index, (start, _) in enumerate(tokens):
            if edits and start < edits[-1].end or _is_inside_a_word(text, start):
                continue
            longest = None
            for _, end in tokens[index : index + MOST_WORDS]:
                written = _plain(text[start:end])
                if not self._begins(written):
                    break
                if (spoken := self._spoken(written)) is not None and not _is_inside_a_word(text, end):
                    longest = Edit(start, end, spoken)
            edits += [longest] if longest else []
        return edits

    def may_continue(self, text: str) -> bool:
        """Whether `text` ends in what more text could make an entry."""
        text = _plain(" ".join(text[-2 * LONGEST_WRITTEN :].split()))
        return any(self._begins(text[token.start() :]) for token in list(_TOKEN.finditer(text))[-MOST_WORDS:])

    def _begins(self, written: str) -> bool:
        folded = written.casefold()
        return any(folded in beginnings for _, beginnings in self._layers)

    def _spoken(self, written: str) -> str | None:
        forms = (written, written.lower())
        return next((entries[form] for entries, _ in self._layers for form in forms if form in entries), None)


def _plain(text: str) -> str:
    return text.replace("’", "'")


def _is_inside_a_word(text: str, offset: int) -> bool:
    """ "don" is no word of "don't", nor "5" of "3.5", but "Ada" is one of "Ada's"."""
    return bool(_INSIDE.match(text, offset))


_INSIDE = regex.compile(r"(?<=\w)['’]t\b|(?<=\w['’])(?:s|t|d|m|re|ve|ll)\b|(?<=\d)[.,]\d|(?<=\d[.,])\d")


def _checked(entry: tuple[object, object]) -> tuple[str, str]:
    written, spoken = entry
    if not isinstance(written, str) or not isinstance(spoken, str):
        raise ValueError(f"a pronunciation is text for text, not {str(spoken)[:40]} for {str(written)[:40]!r}")
    if len(written) > LONGEST_WRITTEN or len(_TOKEN.findall(written)) > MOST_WORDS:
        raise ValueError(
            f"{written[:40]!r} is longer than {LONGEST_WRITTEN} characters or {MOST_WORDS} words and marks"
        )
    if len(spoken) > LONGEST_SPOKEN:
        raise ValueError(f"the pronunciation of {written!r} is longer than {LONGEST_SPOKEN} characters")
    written, spoken = (
        " ".join((t if t.isascii() and t.isprintable() else visible(t)).split()) for t in (written, spoken)
    )
    if not written:
        raise ValueError(f"the pronunciation {spoken!r} has no written word")
    return _plain(written), spoken
