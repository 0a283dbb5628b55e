"""Cuts text that is still arriving at every sentence or clause, however short, for clients that ask for just that."""

import regex

from vllm_omni_chatterbox.text.sentences import may_go_on

LOOK_BACK = 64  # characters: more than a run of marks, and more than an abbreviation

_SPACED_STOPS, _OTHER_STOPS, _SPACED_COMMAS, _OTHER_COMMAS = ".!?", "。！？…।॥؟۔", ",;", "，；،؛"
_RUN = f"{_SPACED_STOPS}{_OTHER_STOPS}{_SPACED_COMMAS}{_OTHER_COMMAS}" + regex.escape("\"'”’»)]}』」）】")


def _ends_after(spaced: str, others: str) -> regex.Pattern[str]:
    """A Latin mark counts only before a space, since it also stands in numbers and addresses."""
    return regex.compile(rf"[{spaced}][{_RUN}]{{0,20}}(?=\s)|[{others}][{_RUN}]{{0,20}}(?=[^{_RUN}])")


_SENTENCE_END = _ends_after(_SPACED_STOPS, _OTHER_STOPS)
_CLAUSE_END = _ends_after(_SPACED_STOPS + _SPACED_COMMAS, _OTHER_STOPS + _OTHER_COMMAS)


class UnitSplitter:
    def __init__(self, language: str, *, clauses: bool) -> None:
        self._language, self._end = language, _CLAUSE_END if clauses else _SENTENCE_END
        self._pending = ""

    def feed(self, piece: str) -> list[str]:
        """The units that `piece` completes."""
        text, units, start = self._pending + piece, [], 0
        for end in (match.end() for match in self._end.finditer(text, max(0, len(self._pending) - LOOK_BACK))):
            if not may_go_on(text[max(start, end - LOOK_BACK) : end].lstrip(), self._language):
                units.append(text[start:end].strip())
                start = end
        self._pending = text[start:]
        return units

    def rest(self) -> str:
        """What is left when the text has ended."""
        return self._pending.strip()
