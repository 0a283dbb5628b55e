"""Holds the embedded engine to what vLLM-Omni has made."""

from concurrent.futures import ThreadPoolExecutor

from tests.support import SENTENCES, assert_same_audio
from vllm_omni_chatterbox import Audio


def takes(tts, voices, *, at_once):
    """Whole and streamed, in several voices, by seed."""

    def speak(seed):
        arguments = SENTENCES[seed], voices[seed % len(voices)]
        options = {"seed": seed, "temperature": 0.8, "max_new_tokens": 22 + 3 * seed}
        return Audio.join(tts.stream(*arguments, **options)) if seed % 2 else tts.generate(*arguments, **options)

    with ThreadPoolExecutor(4 if at_once else 1) as pool:
        return list(pool.map(speak, range(4)))


def assert_same_takes(embedded, theirs, voices):
    for at_once in (False, True):
        for ours, their in zip(takes(embedded, voices, at_once=at_once), theirs, strict=True):
            assert_same_audio(ours.samples, their.samples)
