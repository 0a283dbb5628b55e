"""A recording's parts: what is to be said, and what was made of it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from vllm_omni_chatterbox.audio.decode import Samples
from vllm_omni_chatterbox.documents.contents import Slot
from vllm_omni_chatterbox.synthesis.result import Cue
from vllm_omni_chatterbox.synthesis.timeline import Timeline
from vllm_omni_chatterbox.text.script import Pause


@dataclass(frozen=True, slots=True)
class Part:
    """One request, and the pause after it. A part with no text is only a pause."""

    text: str
    voice: str | None = None  # a name in the script; None is the command's voice
    chapter: int = 0
    pause: float = 0
    shown: str | None = None  # if `text` is one segment as the model gets it: the same as a reader sees it
    slot: Slot | None = None


@dataclass(frozen=True)
class Take:
    """A stretch of the recording. A part may have several."""

    part: Part
    samples: Samples
    cues: list[Cue]  # from the start of `samples`


# Those of some of the parts, in order. Each call reads the disk again, so that memory holds one take at a time.
Takes = Callable[[range], Iterator[Take]]


def silence_after(samples: Samples, seconds: float) -> Iterator[Samples]:
    timeline = Timeline([])
    list(timeline.add(samples[-1:]))  # the pause fades from there
    return timeline.add(Pause(seconds))


def shifted(cues: Iterable[Cue], seconds: float, speed: float = 1) -> list[Cue]:
    return [replace(cue, start=cue.start / speed + seconds, end=cue.end / speed + seconds) for cue in cues]
