"""The words that the demo knows, their phonemes, and random sentences made of them."""

import json
import random
import re
from itertools import accumulate
from typing import TypedDict

from demo_recipe.workspace import Workspace

OPENING = "^"  # Piper's start symbol, spoken as a short silence


class Entry(TypedDict):
    frequency: float
    phonemes: list[str]
    letters: list[int]  # for each phoneme, the index of the letter that spells it


class Lexicon:
    def __init__(self, work: Workspace) -> None:
        self.entries: dict[str, Entry] = json.loads(work.lexicon.read_bytes())
        self._words = list(self.entries)
        # Flatter than real frequencies, so that rare words come up often enough to be learnt.
        self._weights = list(accumulate(entry["frequency"] ** 0.65 for entry in self.entries.values()))

    def sentence(self, rng: random.Random, length: int) -> str:
        """Random words and punctuation, about `length` characters in all."""
        text = ""
        while True:
            text += rng.choices(self._words, cum_weights=self._weights)[0]
            if len(text) >= length - 3:
                return text + rng.choices(".?!,", [14, 3, 2, 1])[0]
            text += rng.choices([" ", ", ", ". ", "? ", "! "], [186, 8, 4, 1, 1])[0]

    def phonemes(self, text: str) -> list[tuple[str, int]]:
        """(phoneme, character index) pairs. The opening, spaces and punctuation count as phonemes."""
        pairs = [(OPENING, -1)]
        for match in re.finditer(r"[a-z']+|[ ,.?!]", text.lower()):
            if match[0] in " ,.?!":
                pairs.append((match[0], match.start()))
            else:
                entry = self.entries[match[0]]
                pairs += [(p, match.start() + i) for p, i in zip(entry["phonemes"], entry["letters"], strict=True)]
        return pairs
