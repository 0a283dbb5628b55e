"""Where a command's audio goes."""

import asyncio
import os
from collections.abc import Iterator
from contextlib import aclosing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from vllm_omni_chatterbox.audio.encode import Encoder
from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.audio.formats import format_of
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.result import Speech


@dataclass(frozen=True)
class Output:
    path: Path | None  # None is standard output
    format: str

    @classmethod
    def check(cls, name: str, format: str | None) -> Self:
        """Fails now, and not after an hour of synthesis."""
        if name in ("-", "/dev/stdout"):
            if terminal.stdout().isatty():
                raise ValueError("standard output is a terminal; pipe it into a player, or give -o FILE")
            return cls(None, format or "wav")
        path = Path(name).expanduser()
        check_writable(path)
        return cls(path, format or format_of(path))

    @property
    def is_stream(self) -> bool:
        return self.path is None or (self.path.exists() and not self.path.is_file())

    @contextmanager
    def encoder(self) -> Iterator[Encoder]:
        with nullcontext(terminal.stdout()) if self.path is None else replacing(self.path) as file:
            encoder = Encoder(file, self.format, SAMPLE_RATE)
            yield encoder
            encoder.close()

    async def write(self, speech: Speech) -> float:
        """Returns the seconds written."""
        samples = 0
        with self.encoder() as encoder:
            async with aclosing(speech.chunks) as chunks:
                async for chunk in chunks:
                    await asyncio.to_thread(encoder.write, chunk)  # a player may read slowly
                    samples += len(chunk)
        return samples / SAMPLE_RATE


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give a file's name")
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")
    if not os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK):
        raise ValueError(f"{path} cannot be written")
