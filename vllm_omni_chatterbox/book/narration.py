"""Speaks a book passage by passage, on a local engine or through a server."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from itertools import groupby

from vllm_omni_chatterbox.book.draft import Draft
from vllm_omni_chatterbox.book.takes import Part, Take, silence_after
from vllm_omni_chatterbox.request.seeds import derive_seed
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.result import Audio, Speech
from vllm_omni_chatterbox.synthesis.timeline import Event, Timeline, Timings, lay_out
from vllm_omni_chatterbox.text.script import Pause

Narrator = Callable[[Part, int], Awaitable[Speech]]  # a part and its seed in


async def narrate(
    parts: Sequence[Part], narrator: Narrator, draft: Draft, ahead: int, on_part: Callable[[Part], None]
) -> None:
    """Adds the parts that `draft` still lacks."""
    seeds = _seeds(parts, draft.seed)

    async def job(index: int) -> AsyncGenerator[tuple[Part, Audio], None]:
        yield parts[index], await (await narrator(parts[index], seeds[index])).whole()

    jobs = from_iterable(map(job, range(draft.passages, len(parts))))
    async with aclosing(in_order(jobs, ahead)) as finished:
        async for part, audio in finished:
            draft.append([audio.samples, *silence_after(audio.samples, part.pause)], audio.segments)
            on_part(part)


def drafted(parts: Sequence[Part], draft: Draft, indices: range) -> Iterator[Take]:
    return (Take(parts[index], *draft.read(index)) for index in indices)


def perform(parts: Sequence[Part], narrator: Narrator, seed: int, ahead: int) -> Speech:
    """All parts as one stream, with nothing kept on disk."""

    async def job(part: Part, seed: int) -> AsyncGenerator[Event, None]:
        said, samples = await narrator(part, seed), 0
        async with aclosing(said.chunks) as chunks:
            async for chunk in chunks:
                samples += len(chunk)
                yield chunk
        yield Timings(said.cues, samples)
        yield Pause(part.pause)

    speech, jobs = Speech(seed), from_iterable(map(job, parts, _seeds(parts, seed)))
    speech.chunks = lay_out(in_order(jobs, ahead, first_alone=True), Timeline(speech.cues))
    return speech


def _seeds(parts: Sequence[Part], seed: int) -> list[int]:
    """They depend neither on where a run began, nor on which other chapters it makes."""
    return [
        derive_seed(seed, index, chapter) if chapter else derive_seed(seed, index)
        for chapter, own in groupby(parts, lambda part: part.chapter)
        for index, _ in enumerate(own)
    ]
