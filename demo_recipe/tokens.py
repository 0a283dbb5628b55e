"""The demo's text and speech tokens.

A *sound* is the k-th 40 ms of a phoneme. A speech id is `sound * PERIOD + pointer`, where the pointer is the position,
modulo PERIOD, of the text token being read. T3 keeps its place by the pointer; the flow sees only the sound.
"""

import json
import string

from demo_recipe.lexicon import Lexicon
from demo_recipe.workspace import Workspace

PERIOD = 31
FIRST_PROMPT_ID = 6318  # the random S3 tokenizer is biased to give only ids from here up
SPEECH_START, SPEECH_STOP = 6561, 6562
TEXT_STOP, TEXT_UNKNOWN, TEXT_SPACE, TEXT_START = 0, 1, 2, 255
CHARACTERS = {" ": TEXT_SPACE} | {c: i for i, c in enumerate("',.?!" + string.ascii_lowercase, 3)}

Reading = list[tuple[int, int]]  # one (sound, position in `text_ids`) pair per 40 ms


def text_ids(text: str) -> list[int]:
    return [TEXT_START, *(CHARACTERS[character] for character in text.lower()), TEXT_STOP]


class SpeechCode:
    def __init__(self, work: Workspace) -> None:
        self.lexicon = Lexicon(work)
        self._lengths = {phoneme: row["tokens"] for phoneme, row in json.loads(work.durations.read_bytes()).items()}
        sounds = ((phoneme, k) for phoneme, length in self._lengths.items() for k in range(length))
        self.sounds = {sound: index for index, sound in enumerate(sounds)}
        if len(self.sounds) * PERIOD > FIRST_PROMPT_ID:
            raise ValueError(f"{len(self.sounds)} sounds do not fit below speech id {FIRST_PROMPT_ID}")

    def reading(self, text: str) -> Reading:
        return [(self.sounds[p, k], i + 1) for p, i in self.lexicon.phonemes(text) for k in range(self._lengths[p])]

    def speech_ids(self, text: str) -> list[int]:
        return [sound * PERIOD + position % PERIOD for sound, position in self.reading(text)]
