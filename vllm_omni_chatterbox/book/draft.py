"""The finished part of a long recording, kept on disk so that a run can resume."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock, Timeout

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.encode import from_pcm, to_pcm
from vllm_omni_chatterbox.book.takes import shifted
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.result import Cue

JOURNAL = "journal.jsonl"
BYTES_PER_SECOND = 2 * SAMPLE_RATE


class _Place(NamedTuple):
    """An offset in each file."""

    audio: int
    journal: int


class Draft:
    """A folder of `audio.pcm` and `journal.jsonl`. A passage counts once its journal line is whole."""

    def __init__(self, folder: Path, fingerprint: str, seed: int) -> None:
        """`fingerprint` stands for the request. A draft of the same one is resumed, with the seed that it had."""
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self._audio, self._journal = folder / "audio.pcm", folder / JOURNAL
        self._lock = FileLock(folder / "lock")
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise ValueError(f"another run is writing {folder}") from None
        self._audio.touch()
        self._journal.touch()
        self.seed, self._ends = seed, [_Place(0, 0)]  # of the header, then of each passage
        self._resume(fingerprint)

    @staticmethod
    def fingerprint_in(folder: Path) -> str | None:
        try:
            with (folder / JOURNAL).open("rb") as journal:
                return json.loads(journal.readline())["fingerprint"]
        except (OSError, ValueError, KeyError, TypeError):
            return None

    @property
    def passages(self) -> int:
        return len(self._ends) - 1

    def append(self, blocks: Sequence[Samples], cues: Sequence[Cue]) -> None:
        """`cues` count from the passage's start."""
        _append(self._audio, pcm := b"".join(map(to_pcm, blocks)))
        start = self._ends[-1].audio
        self._record(
            {"bytes": start + len(pcm), "cues": [asdict(cue) for cue in shifted(cues, start / BYTES_PER_SECOND)]}
        )
        self._ends.append(_Place(start + len(pcm), self._journal.stat().st_size))

    def read(self, index: int) -> tuple[Samples, list[Cue]]:
        start, end = self._ends[index : index + 2]
        cues = [Cue(**cue) for cue in json.loads(_slice(self._journal, start.journal, end.journal))["cues"]]
        return from_pcm(_slice(self._audio, start.audio, end.audio)), shifted(cues, -start.audio / BYTES_PER_SECOND)

    def close(self, *, keep: bool) -> None:
        if not keep:
            shutil.rmtree(self.folder)
        self._lock.release()

    def _resume(self, fingerprint: str) -> None:
        entries, audio_bytes = self._entries(), self._audio.stat().st_size
        header, header_bytes = next(entries, ({}, 0))
        if header.get("fingerprint") == fingerprint:
            self.seed, self._ends = header["seed"], [_Place(0, header_bytes)]
            for entry, size in entries:
                if entry["bytes"] > audio_bytes:
                    break
                self._ends.append(_Place(entry["bytes"], self._ends[-1].journal + size))
        elif next(entries, None):
            self._lock.release()
            raise ValueError(
                f"{self.folder} holds an unfinished run with other text or options; "
                "repeat that command to finish it, or delete the folder"
            )
        os.truncate(self._audio, self._ends[-1].audio)
        os.truncate(self._journal, self._ends[-1].journal)
        if not self._ends[-1].journal:
            self._record({"fingerprint": fingerprint, "seed": self.seed})
            self._ends = [_Place(0, self._journal.stat().st_size)]

    def _entries(self) -> Iterator[tuple[dict[str, Any], int]]:
        with self._journal.open("rb") as journal:
            for line in journal:
                if line.endswith(b"\n"):
                    yield json.loads(line), len(line)

    def _record(self, entry: dict[str, Any]) -> None:
        _append(self._journal, json.dumps(entry).encode() + b"\n")


def _append(path: Path, data: bytes) -> None:
    with path.open("ab") as file:
        file.write(data)
        file.flush()
        os.fsync(file.fileno())


def _slice(path: Path, start: int, end: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        return file.read(end - start)
