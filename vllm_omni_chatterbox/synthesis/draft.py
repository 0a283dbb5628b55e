"""The finished part of a long recording, kept on disk so that a run can resume."""

import json
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.audio.encode import from_pcm, to_pcm
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.synthesis.result import Cue

BLOCK_BYTES = 2**20
BYTES_PER_SECOND = 2 * SAMPLE_RATE


class Draft:
    """A folder of `audio.pcm` and `journal.jsonl`. A passage counts once its journal line is whole."""

    def __init__(self, folder: Path, fingerprint: str, seed: int) -> None:
        """`fingerprint` stands for the request. A draft of the same one is resumed, with the seed that it had."""
        self.folder = folder
        folder.mkdir(exist_ok=True)
        self._audio, self._journal = folder / "audio.pcm", folder / "journal.jsonl"
        self._lock = FileLock(folder / "lock")
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise ValueError(f"another run is writing {folder}") from None
        self._audio.touch()
        self._journal.touch()
        self.seed, self.passages, self._bytes = seed, 0, 0
        self._resume(fingerprint)

    def append(self, blocks: Sequence[Samples], cues: Sequence[Cue]) -> None:
        _append(self._audio, pcm := b"".join(map(to_pcm, blocks)))
        self._bytes += len(pcm)
        self._record({"bytes": self._bytes, "cues": [asdict(cue) for cue in cues]})
        self.passages += 1

    def blocks(self) -> Iterator[Samples]:
        with self._audio.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                yield from_pcm(block)

    def cues(self) -> Iterator[Cue]:
        return (Cue(**cue) for entry, _ in self._entries() for cue in entry.get("cues", []))

    @property
    def samples(self) -> int:
        return self._bytes // 2

    @property
    def seconds(self) -> float:
        return self._bytes / BYTES_PER_SECOND

    def close(self, *, keep: bool) -> None:
        if not keep:
            shutil.rmtree(self.folder)
        self._lock.release()

    def _resume(self, fingerprint: str) -> None:
        entries, audio_bytes, journal_bytes = self._entries(), self._audio.stat().st_size, 0
        header, header_bytes = next(entries, ({}, 0))
        if header.get("fingerprint") == fingerprint:
            self.seed, journal_bytes = header["seed"], header_bytes
            for entry, size in entries:
                if entry["bytes"] > audio_bytes:
                    break
                self.passages, self._bytes, journal_bytes = self.passages + 1, entry["bytes"], journal_bytes + size
        elif next(entries, None):
            self._lock.release()
            raise ValueError(
                f"{self.folder} holds an unfinished run with other text or options; "
                "repeat that command to finish it, or delete the folder"
            )
        os.truncate(self._audio, self._bytes)
        os.truncate(self._journal, journal_bytes)
        if not journal_bytes:
            self._record({"fingerprint": fingerprint, "seed": self.seed})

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
