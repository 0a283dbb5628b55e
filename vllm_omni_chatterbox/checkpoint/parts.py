"""Takes each file that a talker needs from the first source that has it."""

from collections.abc import Sequence
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.sources import FileSource
from vllm_omni_chatterbox.checkpoint.variants import Variant
from vllm_omni_chatterbox.checkpoint.vocabulary import tokenizer_files


class Parts:
    """Fetch only once `has_required` holds."""

    def __init__(self, sources: Sequence[FileSource], variant: Variant) -> None:
        self.sources, self._variant = sources, variant
        self._origins: dict[Path, FileSource] = {}  # of what has been fetched
        self.tokenizer_files: dict[str, Path] = {}

    @property
    def has_required(self) -> bool:
        variant = self._variant
        sets = variant.tokenizer_file_sets
        has_tokenizer = any(set(names) <= set(source.names) for source in self.sources for names in sets)
        return has_tokenizer and self._holds(variant.s3gen_files) and self._holds(variant.voice_encoder_files)

    @property
    def has_optional(self) -> bool:
        return all(self._holds([name]) for name in self._variant.optional_files)

    def first(self, names: Sequence[str]) -> Path:
        source, name = next((source, name) for source in self.sources if (name := source.first_of(names)))
        path = source.fetch(name)
        self._origins[path] = source
        return path

    def optional(self) -> dict[str, Path]:
        return {name: self.first([name]) for name in self._variant.optional_files if self._holds([name])}

    def tokenizer(self, rows: int | None) -> dict[str, Path]:
        choices = ((source, tokenizer_files(source, self._variant, rows)) for source in self.sources)
        source, self.tokenizer_files = next((source, files) for source, files in choices if files)
        self._origins |= dict.fromkeys(self.tokenizer_files.values(), source)
        return self.tokenizer_files

    def borrowed(self) -> dict[str, list[str]]:
        """The names of the files that are not the model's own, by where they came from."""
        names: dict[str, list[str]] = {}
        for path, source in self._origins.items():
            if source is not self.sources[0]:
                names.setdefault(source.label, []).append(path.name)
        return names

    def _holds(self, names: Sequence[str]) -> bool:
        return any(source.first_of(names) for source in self.sources)
