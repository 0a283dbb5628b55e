"""Voice conversion: a recording's own speech tokens go through code2wav in another voice."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from vllm_omni_chatterbox.audio.decode import Samples, decode_blocks
from vllm_omni_chatterbox.audio.windows import Window, windows
from vllm_omni_chatterbox.errors import InvalidRequest, blame
from vllm_omni_chatterbox.model.constants import ANALYSIS_SAMPLE_RATE, SAMPLE_RATE, TOKENS_PER_SECOND
from vllm_omni_chatterbox.options import Options
from vllm_omni_chatterbox.request.seeds import derive_seed
from vllm_omni_chatterbox.synthesis.ordered import in_order
from vllm_omni_chatterbox.synthesis.result import Speech
from vllm_omni_chatterbox.synthesis.slots import Share

if TYPE_CHECKING:  # they load torch, which `check_source` does without
    from vllm_omni_chatterbox.synthesis.synthesizer import Synthesizer
    from vllm_omni_chatterbox.voices.library import Speaker

LEAST_SECONDS = 0.1
# In tokens. A short window is a short wait for the speech streams that share code2wav.
SHORTEST_WINDOW, LONGEST_WINDOW, CONTEXT = 150, 250, 20
WINDOWS_AHEAD = 2
CROSSFADE_SAMPLES = 480


async def convert(
    synthesizer: "Synthesizer",
    source: bytes | Path,
    speaker: "Speaker",
    seed: int | None,
    max_seconds: float | None = None,
) -> Speech:
    speech, share = Speech(synthesizer.seed_for(Options.parse({"seed": seed}))), Share()
    await asyncio.to_thread(check_source, source, max_seconds)
    if synthesizer.model.checkpoint.is_demo:
        speech.warn("the demo model cannot convert voices: its speech tokenizer is random, so the result is noise")

    async def say(window: Window, index: int) -> AsyncGenerator[tuple[Samples, Samples], None]:
        tokens = await synthesizer.model.voices.tokenize(window.samples)
        prompt = synthesizer.model.conversion_prompt(tokens, speaker.voice, derive_seed(speech.seed, index))
        async with aclosing(synthesizer.run(prompt, share)) as chunks:
            samples = np.concatenate([chunk async for chunk in chunks])
        start, end = (offset * SAMPLE_RATE // ANALYSIS_SAMPLE_RATE for offset in (window.start, window.end))
        samples = np.pad(samples, (0, max(0, end - len(samples))))  # the source's last 10 ms may make no token
        yield samples[start:end], samples[end : end + CROSSFADE_SAMPLES]

    async def jobs() -> AsyncGenerator[AsyncGenerator[tuple[Samples, Samples], None], None]:
        blocks = decode_blocks(source, ANALYSIS_SAMPLE_RATE, max_seconds)
        cut = windows(blocks, ANALYSIS_SAMPLE_RATE // TOKENS_PER_SECOND, SHORTEST_WINDOW, LONGEST_WINDOW, CONTEXT)
        for index in count():
            if (window := await asyncio.to_thread(next, cut, None)) is None:
                return
            yield say(window, index)

    speech.chunks = _crossfaded(in_order(jobs(), WINDOWS_AHEAD))
    return speech


def check_source(source: bytes | Path, max_seconds: float | None) -> None:
    """Decodes it once, so that a fault near its end is not found after minutes of work."""
    try:
        with blame("source"):
            length = sum(map(len, decode_blocks(source, ANALYSIS_SAMPLE_RATE, max_seconds)))
    except OSError as error:
        raise InvalidRequest("source", f"{error.filename} cannot be read: {error.strerror}") from error
    if length < LEAST_SECONDS * ANALYSIS_SAMPLE_RATE:
        raise InvalidRequest("source", f"the recording is shorter than {LEAST_SECONDS} s")


async def _crossfaded(parts: AsyncGenerator[tuple[Samples, Samples], None]) -> AsyncGenerator[Samples, None]:
    fading = np.empty(0, np.float32)
    async with aclosing(parts):
        async for samples, overhang in parts:
            head = samples[: len(fading)]
            head += (fading - head) * np.linspace(1, 0, len(fading), dtype=np.float32)
            fading = overhang
            yield samples
