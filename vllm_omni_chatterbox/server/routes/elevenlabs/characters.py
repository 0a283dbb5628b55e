"""ElevenLabs' kind of timing: one for each character of the text as it was sent."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby

from vllm_omni_chatterbox.synthesis.result import Cue
from vllm_omni_chatterbox.synthesis.words import Word

FARTHEST_WORD = 2000  # characters; markup may come between two words
_UNSPOKEN_TAG = re.compile(r"\[(?:pause|/?voice)\b[^\[\]]{0,200}\]|<break\b[^<>]{0,50}>", re.IGNORECASE)
_SPACES = re.compile(r"\s*")


class CharacterTimer:
    """A word's time is shared evenly by its characters. What stands between two words shares the gap.

    A segment's characters last until its audio ends, since clients set their clocks by the last time they were given.
    """

    def __init__(self, text: str = "") -> None:
        self._text = self._searched = ""  # what has not been taken; the second has its tags blanked out
        self._edges = [0.0]  # in seconds, around each character that has been placed
        self.add(text)

    def add(self, text: str) -> None:
        self._text += text
        self._searched += _UNSPOKEN_TAG.sub(lambda tag: " " * len(tag[0]), text)

    def place(self, words: Iterable[Word], cues: Sequence[Cue]) -> None:
        """Gives a time to each character up to the end of `words`, which are those of whole segments among `cues`."""

        def segment_end(word: Word) -> float:
            middle = (word.start + word.end) / 2 - 0.001  # a word's times are rounded
            return cues[max(0, bisect_right(cues, middle, key=lambda cue: cue.start) - 1)].end

        for end, segment in groupby(words, segment_end):
            for word in segment:
                if (start := self._searched.find(word.word, self._position, self._position + FARTHEST_WORD)) >= 0:
                    self._advance(start, word.start)
                    self._advance(start + len(word.word), word.end)
            spaces = _SPACES.match(self._text, self._position)  # a client knows by them that the word is whole
            self._advance(spaces.end() if spaces else self._position, end)

    def place_the_rest(self, audio_end: float) -> None:
        self._advance(len(self._text), audio_end)

    def take(self) -> tuple[str, list[float]]:
        """The characters placed since the last call, and the times around them, of which there is one more."""
        text, edges = self._text[: self._position], self._edges
        self._text, self._searched, self._edges = self._text[len(text) :], self._searched[len(text) :], edges[-1:]
        return text, edges

    @property
    def _position(self) -> int:
        return len(self._edges) - 1

    def _advance(self, position: int, seconds: float) -> None:
        count, since = position - self._position, self._edges[-1]
        span = max(0, seconds - since)
        if count:
            self._edges += [since + span * (step + 1) / count for step in range(count)]
        else:
            self._edges[-1] += span
