"""How far a transcript is from its text."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import jiwer

from vllm_omni_chatterbox.text.spoken import spell_out

SCORED_BY_CHARACTER = ("zh", "ja")


@dataclass(frozen=True)
class Score:
    errors: int = 0
    length: int = 0  # in words, or in characters for Chinese and Japanese

    @property
    def rate(self) -> float:
        return self.errors / max(1, self.length)

    def __add__(self, other: "Score") -> "Score":
        return Score(self.errors + other.errors, self.length + other.length)


def score(text: str, transcript: str, language: str) -> Score:
    expected, heard = _units(text, language), _units(transcript, language)
    if not expected:  # only tags, such as [laugh], where whatever is heard may be right
        return Score()
    alignment = jiwer.process_words(" ".join(expected), " ".join(heard))
    return Score(alignment.substitutions + alignment.deletions + alignment.insertions, len(expected))


def _units(text: str, language: str) -> list[str]:
    words = _normaliser(language == "en")(spell_out(text, language)).split()
    return list("".join(words)) if language in SCORED_BY_CHARACTER else words


@cache
def _normaliser(english: bool) -> Callable[[str], str]:
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    return EnglishTextNormalizer() if english else BasicTextNormalizer()
