"""The files of one model, wherever each of them lies."""

import hashlib
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path

from vllm_omni_chatterbox.checkpoint.variants import Variant

DEMO_FOLDER = Path(__file__).with_name("demo")


@dataclass(frozen=True)
class Checkpoint:
    variant: Variant
    talker: Path
    s3gen: Path
    voice_encoder: Path
    others: dict[str, Path]  # the tokenizer's files and the built-in voice, by name

    @property
    def is_demo(self) -> bool:
        return self.talker.resolve().parent == DEMO_FOLDER.resolve()

    def link_folder(self) -> Path:
        """A folder of links to these files and no others, since the engine takes nothing but a folder.

        Its path is the same on every run, because vLLM keys its compilation cache by it.
        """
        links = {self.variant.talker_file: self.talker, self.s3gen.name: self.s3gen}
        links |= {self.voice_encoder.name: self.voice_encoder} | self.others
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
        return folder


def cache_folder(name: str) -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "vllm-omni-chatterbox", name)
    folder.mkdir(parents=True, exist_ok=True)
    return folder
