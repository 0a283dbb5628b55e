"""What the checks share. It runs in each client's environment, so it uses only the standard library."""

import io
import os
import wave
from pathlib import Path

URL, KEY, OUT = os.environ["URL"], os.environ["KEY"], Path(os.environ["OUT"])
SOCKET_URL = URL.replace("http", "ws", 1)
SENTENCES = ["The weather is very nice today.", "Thank you for calling."]
TEXT = " ".join(SENTENCES)
TOKENS = [f"{word} " for word in TEXT.split()]  # as an LLM writes it
INTERRUPTED = "Please stay on the line while I look for your order. "
RACHEL = "21m00Tcm4TlvDq8ikWAM"


def keep(name, audio, suffix="wav"):
    """For `hear.py`, which expects `TEXT`."""
    (OUT / f"{name}.{suffix}").write_bytes(audio)


def keep_samples(name, pcm, rate):
    with wave.open(file := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, rate, 0, "NONE", ""))
        writer.writeframes(pcm)
    keep(name, file.getvalue())


def check_words(timed, seconds):
    """`timed` holds each word with its start, as the client worked them out from our times for characters."""
    words, starts = [word.strip() for word, _ in timed], [start for _, start in timed]
    assert words == TEXT.split(), timed
    assert starts == sorted(starts) and 0.5 * seconds < starts[-1] - starts[0] < seconds, (timed, seconds)
