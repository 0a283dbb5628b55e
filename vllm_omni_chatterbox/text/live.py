"""Finds the places where text that is still arriving can go to the talker."""

import regex

from vllm_omni_chatterbox.text.split import BUDGET, CLAUSE, LEAST_SENTENCE, sentence_ends, split, weigh

FIRST_CLAUSE = 60
LATER_CLAUSE = 200

_OPEN_TAG = regex.compile(r"\[[^\[\]]{0,40}$")
_PARAGRAPH_END = regex.compile(r"\n\s*\n")
_ENDS_WITH_STOP = regex.compile(r"""(?:\D\.|[!?…。！？।؟])["'”’»」』)]*$""")


class LiveSplitter:
    """The passages that it returns join to the text that it was given."""

    def __init__(self, language: str) -> None:
        self._language = language
        self._pending = ""
        self._least_clause = FIRST_CLAUSE

    def feed(self, piece: str) -> str:
        """The text that can now be spoken, which may be none."""
        self._pending += piece
        return self._take(self._last_cut(), LEAST_SENTENCE)

    def pause(self) -> str:
        """The writer has stalled, so a final stop is taken at its word, and so is a short sentence."""
        return self._take(self._last_cut(" " if _ENDS_WITH_STOP.search(self._pending) else ""), 1)

    def finish(self) -> str:
        return self._take(len(self._pending), 0)

    def _last_cut(self, assumed: str = "") -> int:
        text = _OPEN_TAG.sub("", self._pending)
        # The segmenter judges a stop by what follows it.
        probe = text + assumed + ("Next" if (text + assumed)[-1:].isspace() else "")
        cuts = sentence_ends(probe.replace("\n", " "), self._language)
        cuts += [match.end() for match in _PARAGRAPH_END.finditer(text)]
        if not cuts:
            cuts = [match.end() for match in CLAUSE.finditer(text) if weigh(text[: match.end()]) >= self._least_clause]
        if not cuts and weigh(text) > BUDGET:
            cuts = [len(text) - len(list(split(text.replace("\n", " "), self._language))[-1])]
        return min(len(text), max(cuts, default=0))

    def _take(self, cut: int, least: int) -> str:
        passage = self._pending[:cut]
        if weigh(passage.strip()) < least:
            return ""
        self._pending, self._least_clause = self._pending[cut:], LATER_CLAUSE
        return passage
