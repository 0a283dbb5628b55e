"""Spoken segments, kept by what they were made from, so that an edit costs only the sentences that it touches.

The folder holds `cache.json` and a file for each segment: a line of JSON, then its 16-bit samples.
docs/books.md describes the format.
"""

import asyncio
import hashlib
import json
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from vllm_omni_chatterbox.audio.encode import from_pcm, to_pcm
from vllm_omni_chatterbox.audio.files import replacing
from vllm_omni_chatterbox.book.narration import Narrator
from vllm_omni_chatterbox.book.takes import Part, Take, silence_after
from vllm_omni_chatterbox.errors import InvalidRequest
from vllm_omni_chatterbox.model.constants import SAMPLE_RATE
from vllm_omni_chatterbox.request.seeds import derive_seed, random_seed
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.result import Audio, Cue

FORMAT_VERSION = 1
MOST_MATCHES_QUOTED = 5
_PLAIN_MARKS = str.maketrans("‘’“”", "''\"\"")


class Cache:
    def __init__(self, folder: Path, seed: int | None, recipes: Mapping[str | None, Any]) -> None:
        """`recipes` has, for each voice in the script, all that decides a segment's sound beside its text and seed."""
        self.folder = folder
        own_seed = _open(folder, seed)
        self.seed = own_seed if seed is None else seed
        self._recipes = {voice: json.dumps(recipe, sort_keys=True) for voice, recipe in recipes.items()}

    def missing(self, parts: Sequence[Part], retakes: Sequence[Part] = ()) -> list[Part]:
        """What is said twice in one voice is made once."""
        again = set(map(self._path, retakes))
        by_path = {self._path(part): part for part in parts if part.text}
        return [part for path, part in by_path.items() if path in again or _facts(path) is None]

    async def fill(
        self, parts: Sequence[Part], narrator: Narrator, ahead: int, on_part: Callable[[Part], None]
    ) -> None:
        """Each is kept as soon as it is made, whatever becomes of those before it. One that is there is retaken."""

        async def job(part: Part) -> AsyncGenerator[Part, None]:
            path = self._path(part)
            take = facts["take"] + 1 if (facts := _facts(path)) else 0
            text_number = int.from_bytes(hashlib.sha256(part.text.encode()).digest()[:8])
            audio = await (await narrator(part, derive_seed(self.seed, text_number, take))).whole()
            await asyncio.to_thread(_store, path, part, take, audio)
            yield part

        async with aclosing(in_order(from_iterable(map(job, parts)), ahead)) as finished:
            async for part in finished:
                on_part(part)

    def takes(self, parts: Sequence[Part], indices: range) -> Iterator[Take]:
        for part in (parts[index] for index in indices):
            samples = np.empty(0, np.float32)
            if part.text:
                head, _, pcm = self._path(part).read_bytes().partition(b"\n")
                samples = from_pcm(pcm)
                cue = Cue(part.shown or part.text, 0, len(samples) / SAMPLE_RATE, json.loads(head)["verified"])
                yield Take(part, samples, [cue])
            yield from (Take(part, block, []) for block in silence_after(samples, part.pause))

    def _path(self, part: Part) -> Path:
        key = hashlib.sha256(json.dumps([part.text, self.seed, self._recipes[part.voice]]).encode()).hexdigest()
        return self.folder / key[:2] / f"{key[2:32]}.take"


def find_retake(parts: Sequence[Part], words: str) -> list[Part]:
    """The one sentence that is `words`, or else holds them, as it is written or as a dry run prints it."""
    wanted = _loosely(words)
    forms = {part: (_loosely(part.shown or ""), _loosely(part.text)) for part in parts if part.text and wanted}
    found = [part for part, texts in forms.items() if wanted in texts]
    found = found or [part for part, texts in forms.items() if any(wanted in text for text in texts)]
    sentences = list({part.text: part.shown for part in found}.values())
    if not found:
        raise InvalidRequest("retake", f"no sentence holds {words!r}; --dry-run prints them")
    if len(sentences) > 1:
        quoted = "; ".join(repr(sentence) for sentence in sentences[:MOST_MATCHES_QUOTED])
        raise InvalidRequest("retake", f"{len(sentences)} sentences hold {words!r}, so give more of one: {quoted}")
    return found


def _open(folder: Path, seed: int | None) -> int:
    """Returns the seed of the runs that give none, which is that of the first run."""
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file; --cache takes a folder")
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "cache.json"
    with FileLock(folder / "lock"):
        if not path.exists():
            facts = {"version": FORMAT_VERSION, "seed": random_seed() if seed is None else seed}
            with replacing(path) as file:
                file.write(json.dumps(facts).encode())
    try:
        facts = json.loads(path.read_bytes())
        if facts["version"] <= FORMAT_VERSION:
            return int(facts["seed"])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(
            f"{path} is damaged; delete it, and give the --seed that the segments were made with"
        ) from error
    raise ValueError(f"{folder} has format version {facts['version']}; upgrade this package to use it")


def _store(path: Path, part: Part, take: int, audio: Audio) -> None:
    verified = next((cue.verified for cue in audio.segments), None)
    facts = {"text": part.text, "take": take, "seed": audio.seed, "samples": len(audio.samples), "verified": verified}
    path.parent.mkdir(exist_ok=True)
    with replacing(path) as file:
        file.write(json.dumps(facts).encode() + b"\n" + to_pcm(audio.samples))


def _facts(path: Path) -> dict[str, Any] | None:
    """None unless the segment is there, and whole."""
    try:
        with path.open("rb") as file:
            facts = json.loads(head := file.readline())
        return facts if path.stat().st_size == len(head) + 2 * facts["samples"] else None
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _loosely(text: str) -> str:
    return " ".join(text.translate(_PLAIN_MARKS).casefold().split())
