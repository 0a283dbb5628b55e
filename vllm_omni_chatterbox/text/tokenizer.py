"""One segment of text to the ids that a talker was trained on."""

import json
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from tokenizers import Tokenizer, models, pre_tokenizers

from vllm_omni_chatterbox.text import readings

START_OF_TEXT, END_OF_TEXT = 255, 0
# Where to cut a typed control token so that it stays text. The tokenizers cut there anyway.
_INSIDE_CONTROL_TOKEN = re.compile(
    r"(?<=\[)(?=(?:STOP|START|UNK|SPACE|PAD|SEP|CLS|MASK|PLACEHOLDER\d+)\])|(?<=<\|)(?=endoftext\|>)"
)
_PLAIN_MARKS = {"—": "-", "–": "-", " ,": ",", "“": '"', "”": '"', "‘": "'", "’": "'"}


class TextTokenizer:
    replacements: Mapping[str, str] = {"...": ", ", "…": ", ", ":": ",", " - ": ", ", ";": ", "} | _PLAIN_MARKS
    endings = ".!?-,"
    file_names: tuple[str, ...] = ("tokenizer.json",)

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._files = files
        self._tokenizer = self._load()
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()

    @property
    def tags(self) -> list[str]:
        """Sounds and moods that can be written into the text, such as `[laugh]`."""
        return []

    def encode(self, text: str, language: str = "en") -> list[int]:
        return self._encode(self.punctuate(text), language)

    def punctuate(self, text: str) -> str:
        """The punctuation that the training data had."""
        if text[:1].islower():
            text = text[0].upper() + text[1:]
        text = " ".join(text.split())
        for mark, replacement in self.replacements.items():
            text = text.replace(mark, replacement)
        text = text.rstrip()
        return text if text.endswith(tuple(self.endings)) else text + "."

    def _load(self) -> Tokenizer:
        return Tokenizer.from_file(str(next(self._files[name] for name in self.file_names if name in self._files)))

    def _encode(self, text: str, language: str) -> list[int]:
        pieces = [piece.replace(" ", "[SPACE]") for piece in _INSIDE_CONTROL_TOKEN.split(text)]
        return [START_OF_TEXT, *self._ids(pieces), END_OF_TEXT]

    def _ids(self, pieces: list[str]) -> list[int]:
        return [id for piece in pieces for id in self._tokenizer.encode(piece, add_special_tokens=False).ids]


class MultilingualTokenizer(TextTokenizer):
    endings = ".!?-,、，。？！"
    file_names = ("grapheme_mtl_merged_expanded_v1.json", "mtl_tokenizer.json", "tokenizer.json")

    def _encode(self, text: str, language: str) -> list[int]:
        text = unicodedata.normalize("NFKD", text.lower())  # which also takes Korean syllables apart
        if language == "ja":
            text = readings.japanese(text)
        elif language == "zh":
            text = readings.chinese(text, self._files.get("Cangjie5_TC.json"))
        return super()._encode(f"[{language}]{text}", language)


class Gpt2Tokenizer(TextTokenizer):
    replacements = {"…": ", ", ":": ","} | _PLAIN_MARKS

    @property
    def tags(self) -> list[str]:
        added = self._tokenizer.get_added_tokens_decoder().values()
        return sorted(token.content for token in added if token.content.startswith("["))

    def _load(self) -> Tokenizer:
        if "vocab.json" not in self._files:
            return super()._load()
        tags = json.loads(self._files["added_tokens.json"].read_text(encoding="utf-8"))
        vocabulary, merges = models.BPE.read_file(str(self._files["vocab.json"]), str(self._files["merges.txt"]))
        tokenizer = Tokenizer(models.BPE(vocabulary | tags, merges))
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.add_tokens(list(tags))
        return tokenizer

    def _encode(self, text: str, language: str) -> list[int]:
        return self._ids(_INSIDE_CONTROL_TOKEN.split(text))


TOKENIZERS: dict[str, type[TextTokenizer]] = {
    "english": TextTokenizer,
    "multilingual": MultilingualTokenizer,
    "gpt2": Gpt2Tokenizer,
}
