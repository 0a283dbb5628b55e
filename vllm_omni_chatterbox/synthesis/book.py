"""Speaks a book passage by passage, on a local engine or through a server."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing

from vllm_omni_chatterbox.request.seeds import derive_seed
from vllm_omni_chatterbox.synthesis.draft import Draft
from vllm_omni_chatterbox.synthesis.ordered import from_iterable, in_order
from vllm_omni_chatterbox.synthesis.result import Audio, Cue
from vllm_omni_chatterbox.synthesis.timeline import Event, Timeline, Timings
from vllm_omni_chatterbox.text.script import Pause, pause_after

Narrator = Callable[[str, int], Awaitable[Audio]]  # a passage and its seed in


async def narrate(
    passages: Sequence[str], narrator: Narrator, draft: Draft, ahead: int, on_passage: Callable[[str, Audio], None]
) -> None:
    """Adds the passages that `draft` still lacks. Their seeds do not depend on where a run began."""

    async def job(index: int) -> AsyncGenerator[Audio, None]:
        yield await narrator(passages[index], derive_seed(draft.seed, index))

    jobs = from_iterable(map(job, range(draft.passages, len(passages))))
    async with aclosing(in_order(jobs, ahead)) as finished:
        async for audio in finished:
            passage, is_last = passages[draft.passages], draft.passages == len(passages) - 1
            pause = Pause(0 if is_last or not len(audio.samples) else pause_after(passage))
            cues: list[Cue] = []
            timeline = Timeline(cues, start=draft.samples)
            events: list[Event] = [audio.samples, Timings(audio.segments, len(audio.samples)), pause]
            draft.append([block for event in events for block in timeline.add(event)], cues)
            on_passage(passage, audio)
