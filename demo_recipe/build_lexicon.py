"""Writes WORK/lexicon.json: common English words with eSpeak's phonemes, aligned to their letters."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable

import wordfreq
from piper.phonemize_espeak import EspeakPhonemizer

from demo_recipe.lexicon import Entry
from demo_recipe.workspace import Workspace, step_parser

COMMON_WORDS = 8000
# Words that someone trying a speech server is likely to type.
FAVOURED_WORDS = """hello goodbye speech voice chatterbox tiny model speak speaks server audio stream token zero one two
three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen
twenty thirty forty fifty sixty seventy eighty ninety hundred thousand million quick brown fox jumps lazy dog"""
FAVOURED_FREQUENCY = 2e-4
FEWEST_USES = 8  # a rarer phoneme is dropped, with its words
WORD = re.compile(r"a|i|(?=.*[aeiouy])[a-z][a-z']+")
PHONEME = re.compile(r"ˈ?(?:tʃ|dʒ|eɪ|aɪ|ɔɪ|aʊ|əʊ|eə|iə|ʊə|[^ˈ]ː?)")


def pronounce() -> dict[str, Entry]:
    """Entries whose phonemes are spread evenly over their letters, as a first guess."""
    espeak, favoured = EspeakPhonemizer(), FAVOURED_WORDS.split()
    entries: dict[str, Entry] = {}
    for word in filter(WORD.fullmatch, dict.fromkeys(wordfreq.top_n_list("en", COMMON_WORDS) + favoured)):
        # The carrier phrase yields the weak forms of words such as "a" and "to".
        spoken = "".join(espeak.phonemize("en", f"big {word} dog")[0]).replace("ˌ", "").split()
        phonemes = PHONEME.findall(spoken[1]) if len(spoken) == 3 else []
        if 0 < len(phonemes) <= len(word) + 1:
            frequency = max(wordfreq.word_frequency(word, "en"), FAVOURED_FREQUENCY if word in favoured else 0)
            letters = [i * len(word) // len(phonemes) for i in range(len(phonemes))]
            entries[word] = Entry(frequency=frequency, phonemes=phonemes, letters=letters)
    return entries


def align(word: str, phonemes: list[str], score: Callable[[str, str], float]) -> list[int]:
    """The best-scoring non-decreasing choice of one letter per phoneme."""
    paths = [(score(letter, phonemes[0]) - 3 * i, [i]) for i, letter in enumerate(word)]
    for phoneme in phonemes[1:]:
        extended = []
        for i, letter in enumerate(word):
            total, path = max((s - (4 if j == i else 0.5 * (i - j - 1)), p) for j, (s, p) in enumerate(paths[: i + 1]))
            extended.append((total + score(letter, phoneme), [*path, i]))
        paths = extended
    return max(paths)[1]


def realign(entries: dict[str, Entry], uses: Counter[str]) -> None:
    """Count which letters spell which phonemes, then align every word by those counts."""
    spellings = Counter(
        (word[index], phoneme)
        for word, entry in entries.items()
        for phoneme, index in zip(entry["phonemes"], entry["letters"], strict=True)
    )
    for word, entry in entries.items():
        entry["letters"] = align(word, entry["phonemes"], lambda c, p: math.log((spellings[c, p] + 0.1) / uses[p]))


def run(work: Workspace) -> None:
    entries = pronounce()
    uses = Counter(phoneme for entry in entries.values() for phoneme in entry["phonemes"])
    entries = {word: e for word, e in entries.items() if min(uses[p] for p in e["phonemes"]) >= FEWEST_USES}
    for _ in range(4):
        realign(entries, uses)
    work.root.mkdir(parents=True, exist_ok=True)
    work.lexicon.write_text(json.dumps(entries, ensure_ascii=False), encoding="utf-8")
    print(f"lexicon: {len(entries)} words", flush=True)


if __name__ == "__main__":
    run(step_parser(__doc__).parse_args().work)
