"""ElevenLabs' kind of timing: one for each character of the text as it was sent."""

import re
from collections.abc import Iterable

from vllm_omni_chatterbox.server.http.framing import Json
from vllm_omni_chatterbox.synthesis.words import Word

FARTHEST_WORD = 2000  # characters; markup may come between two words
_UNSPOKEN_TAG = re.compile(r"\[(?:pause|voice)\b[^\[\]]{0,200}\]|<break\b[^<>]{0,50}>", re.IGNORECASE)


class CharacterTimer:
    """A word's time is shared evenly by its characters. What stands between two words shares the gap."""

    def __init__(self, text: str) -> None:
        self._text, self._searched = text, _UNSPOKEN_TAG.sub(lambda tag: " " * len(tag[0]), text)
        self._position, self._seconds = 0, 0.0

    def take(self, words: Iterable[Word], *, to_the_end: bool = False) -> Json:
        """The characters up to the end of the last of `words`, from where the last call stopped."""
        first, edges = self._position, [self._seconds]

        def advance(position: int, seconds: float) -> None:
            count, seconds = position - self._position, max(seconds, self._seconds)
            edges[-1] = edges[-1] if count else seconds
            edges.extend(self._seconds + (seconds - self._seconds) * (step + 1) / count for step in range(count))
            self._position, self._seconds = position, seconds

        for word in words:
            if (start := self._searched.find(word.word, self._position, self._position + FARTHEST_WORD)) >= 0:
                advance(start, word.start)
                advance(start + len(word.word), word.end)
        if to_the_end:
            advance(len(self._text), self._seconds)
        times = [round(edge, 3) for edge in edges]
        return {
            "characters": list(self._text[first : self._position]),
            "character_start_times_seconds": times[:-1],
            "character_end_times_seconds": times[1:],
        }
