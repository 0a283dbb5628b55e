"""Where a command's audio goes."""

import asyncio
import os
import shutil
from argparse import Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, aclosing, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Self

import numpy as np
import soxr

from vllm_omni_chatterbox.audio.encode import Encoder
from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.audio.formats import MP4_FORMATS, Encoding, format_of
from vllm_omni_chatterbox.cli import terminal
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.result import Speech

FOLDER_FORMAT = "mp3"


@dataclass(frozen=True)
class Output:
    path: Path | None  # None is standard output
    encoding: Encoding
    is_folder: bool = False  # of a file for each chapter

    @classmethod
    def check(cls, args: Namespace, *, may_be_folder: bool = False) -> Self:
        """Fails now, and not after an hour of synthesis."""

        def encoding(format: str) -> Encoding:
            return Encoding(format, args.sample_rate or SAMPLE_RATE, args.bitrate)

        if args.output in ("-", "/dev/stdout"):
            if terminal.stdout().isatty():
                raise ValueError("standard output is a terminal; pipe it into a player, or give -o FILE")
            return cls(None, encoding(args.format or "wav"))
        path = Path(args.output).expanduser()
        if may_be_folder and (args.output.endswith(os.sep) or path.is_dir()):
            check_folder(path)
            return cls(path.resolve(), encoding(args.format or FOLDER_FORMAT), is_folder=True)
        check_writable(path)
        return cls(path, encoding(args.format or format_of(path)))

    @property
    def is_pipe(self) -> bool:
        return self.path is None or (not self.is_folder and self.path.exists() and not self.path.is_file())

    @property
    def is_stream(self) -> bool:
        """Whether a listener may be waiting for each sentence."""
        return self.is_pipe and self.encoding.format not in MP4_FORMATS

    @contextmanager
    def file(self, name: str = "") -> Iterator[IO[bytes]]:
        """One on disk, which takes its place when it is whole. `name` is for a folder."""
        if self.is_pipe:
            with NamedTemporaryFile() as file, self._sink() as sink:
                yield file
                file.seek(0)
                shutil.copyfileobj(file, sink)
        elif self.path and self.is_folder:
            self.path.mkdir(exist_ok=True)
            with replacing(self.path / f"{name}.{self.encoding.format}") as chapter:
                yield chapter
        else:
            with self._sink() as sink:
                yield sink

    async def write(self, speech: Speech) -> float:
        """As it is made. Returns the seconds written."""
        samples, rate = 0, self.encoding.rate
        resampler = None if rate == SAMPLE_RATE else soxr.ResampleStream(SAMPLE_RATE, rate, 1)
        with self._sink() if self.is_stream else self.file() as file:
            encoder = Encoder(file, self.encoding.format, rate, self.encoding.bit_rate)
            async with aclosing(speech.chunks) as chunks:
                async for chunk in chunks:
                    block = resampler.resample_chunk(chunk) if resampler else chunk
                    await asyncio.to_thread(encoder.write, block)  # a player may read slowly
                    samples += len(chunk)
            if resampler:
                encoder.write(resampler.resample_chunk(np.empty(0, np.float32), last=True))
            encoder.close()
        return samples / SAMPLE_RATE

    def _sink(self) -> AbstractContextManager[IO[bytes]]:
        return nullcontext(terminal.stdout()) if self.path is None else replacing(self.path)


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise ValueError(f"{path} is a folder; give a file's name")
    if not path.parent.is_dir():
        raise ValueError(f"the folder {path.parent} does not exist")
    if not os.access(path if path.exists() and not path.is_file() else path.parent, os.W_OK):
        raise ValueError(f"{path} cannot be written")


def check_folder(path: Path) -> None:
    if path.exists() and not path.is_dir():
        raise ValueError(f"{path} is a file, and not a folder")
    if not path.exists():
        check_writable(path)
    elif not os.access(path, os.W_OK):
        raise ValueError(f"{path} cannot be written")
