"""The files of one model, wherever each of them lies."""

import hashlib
import json
import os
import tempfile
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from vllm_omni_chatterbox.checkpoint.variants import PACKS, Pack, Variant
from vllm_omni_chatterbox.errors import CheckpointError

DEMO_FOLDER = Path(__file__).with_name("demo")
ADAPTER_CONFIG_FILE = "adapter_config.json"
# In a folder of links: what was decided, where the files' names do not tell it.
DECISIONS_FILE, DECISIONS_VERSION = "vllm-omni-chatterbox.json", 1


@dataclass(frozen=True)
class Checkpoint:
    variant: Variant
    talker: Path
    s3gen: Path
    voice_encoder: Path
    others: dict[str, Path]  # the tokenizer's files and the built-in voice, by name
    adapter: Path | None = None  # a LoRA adapter's tensors, with its config beside them
    pack: Pack | None = None
    trained_languages: tuple[str, ...] | None = None  # unknown of anything that may be a fine-tune
    summary: str = field(default="", compare=False)  # one line: what was recognised, and what came from the base

    @cached_property
    def is_demo(self) -> bool:
        return is_demo_file(self.talker)

    @property
    def name(self) -> str:
        return "demo" if self.is_demo else (self.pack or self.variant).name

    @property
    def default_language(self) -> str | None:
        return self.pack.language if self.pack else None

    @property
    def is_english_only(self) -> bool:
        return self.trained_languages == ("en",)

    def link_folder(self) -> Path:
        """A folder of links to these files and no others, since the engine takes nothing but a folder.

        Its path is the same on every run, because vLLM keys its compilation cache by it, and a book its draft.
        """
        talker_name = Path(self.variant.talker_file).with_suffix(_format_of(self.talker)).name
        links = {talker_name: self.talker, self.s3gen.name: self.s3gen}
        links |= {self.voice_encoder.name: self.voice_encoder} | self.others
        if self.adapter:
            links |= {path.name: path for path in (self.adapter, self.adapter.with_name(ADAPTER_CONFIG_FILE))}
        targets = {name: path.resolve() for name, path in links.items()}
        digest = hashlib.sha256(repr(sorted(targets.items())).encode()).hexdigest()[:16]
        cache = cache_folder("links")
        folder = cache / f"{self.variant.name}-{digest}"
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                staged = Path(scratch, "links")
                staged.mkdir()
                for name, target in targets.items():
                    (staged / name).symlink_to(target)
                try:
                    staged.rename(folder)
                except OSError:
                    if not folder.exists():  # otherwise another process was quicker
                        raise
        self._record_decisions(folder / DECISIONS_FILE)
        return folder

    def _record_decisions(self, file: Path) -> None:
        record = {"version": DECISIONS_VERSION, "trained_languages": self.trained_languages}
        text = json.dumps(
            record | {"adapter": self.adapter and self.adapter.name, "pack": self.pack and self.pack.name}
        )
        if not file.exists() or file.read_text() != text:
            with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
                Path(scratch, file.name).write_text(text)
                Path(scratch, file.name).replace(file)


def read_decisions(file: Path) -> dict[str, Any]:
    """The fields of a `Checkpoint` that `link_folder` recorded."""
    try:
        record = json.loads(file.read_bytes())
        if record["version"] != DECISIONS_VERSION:
            raise ValueError(f"its version is {record['version']}")
        return {
            "adapter": record["adapter"] and file.with_name(record["adapter"]),
            "pack": record["pack"] and PACKS[record["pack"]],
            "trained_languages": record["trained_languages"] and tuple(record["trained_languages"]),
        }
    except (ValueError, KeyError, TypeError) as error:
        raise CheckpointError(f"{file} cannot be read ({error}); give the model that it was made for") from error


def is_demo_file(path: Path) -> bool:
    return path.resolve().parent == DEMO_FOLDER.resolve()


def _format_of(weights: Path) -> str:
    return ".safetensors" if weights.suffix == ".safetensors" else ".pt"


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vllm-omni-chatterbox", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
