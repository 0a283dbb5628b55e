"""Has Whisper listen to all that the checks kept. It runs in the project's own environment."""

import re
import sys
from pathlib import Path

import jiwer

from vllm_omni_chatterbox.audio.decode import Clip, decode
from vllm_omni_chatterbox.audio.encode import from_pcm
from vllm_omni_chatterbox.quality.recognizers import LocalWhisper

RATE = 24000
TEXT = "the weather is very nice today thank you for calling"
MOST_ERRORS = 0.25  # the demo model is small; a lost or repeated sentence is 0.4 or more

if __name__ == "__main__":
    whisper, results = LocalWhisper("openai/whisper-base"), []
    for path in sorted(path for path in Path(sys.argv[1]).iterdir() if path.suffix in (".wav", ".mp3", ".au", ".pcm")):
        samples = from_pcm(path.read_bytes()) if path.suffix == ".pcm" else decode(path.read_bytes(), RATE)
        heard = whisper.transcribe(Clip(samples, RATE), "en").strip()
        results.append(jiwer.wer(TEXT, re.sub(r"[^a-z ]", "", heard.lower())) <= MOST_ERRORS)
        print(f"{'PASS' if results[-1] else 'FAIL'}  {path.stem}: {heard}")
    sys.exit(not (results and all(results)))
