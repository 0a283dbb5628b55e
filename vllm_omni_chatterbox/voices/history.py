"""The versions that a saved voice had before: `.replaced/NAME/N.voice`, the latest with the highest N."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.voices.names import VOICE_SUFFIX


class History:
    """Of one `.voice` file. Whoever changes it holds the store's lock."""

    def __init__(self, voice_file: Path) -> None:
        self._current, self._folder = voice_file, voice_file.parent / ".replaced" / voice_file.stem

    def numbers(self) -> list[int]:
        """Those of the earlier versions, oldest first."""
        files = self._folder.glob(f"*{VOICE_SUFFIX}")
        return sorted(int(file.stem) for file in files if re.fullmatch("-?[0-9]+", file.stem))

    @contextmanager
    def new_version(self) -> Iterator[IO[bytes]]:
        """A file that takes the voice's place. What was there becomes the latest earlier version."""
        with self._replacing(keep_as=max(self.numbers(), default=0) + 1) as file:
            yield file

    def step_back(self) -> None:
        """The latest earlier version takes the voice's place. What was there becomes the oldest, so none is lost."""
        numbers = self.numbers()
        with self._replacing(keep_as=numbers[0] - 1) as file:
            file.write(self._file(numbers[-1]).read_bytes())
        self._file(numbers[-1]).unlink()

    def erase(self) -> None:
        for number in self.numbers():
            self._file(number).unlink()
        self._remove_empty_folders()

    @contextmanager
    def _replacing(self, keep_as: int) -> Iterator[IO[bytes]]:
        """The old version is copied, not moved, so that a reader or a kill never finds the voice missing."""
        try:
            if self._current.exists():
                self._folder.mkdir(parents=True, exist_ok=True)
                with replacing(self._file(keep_as)) as copy:
                    copy.write(self._current.read_bytes())
            with replacing(self._current) as file:
                yield file
        except OSError:
            with suppress(OSError):
                self._file(keep_as).unlink()
            self._remove_empty_folders()
            raise

    def _file(self, number: int) -> Path:
        return self._folder / f"{number}{VOICE_SUFFIX}"

    def _remove_empty_folders(self) -> None:
        with suppress(OSError):
            self._folder.rmdir()
            self._folder.parent.rmdir()
