"""How far the aligner's word timings are from PocketSphinx's, on English recordings with their transcripts.

PocketSphinx (`pip install pocketsphinx`) is a phone-level HMM aligner, and shares nothing with Whisper.
"""

import argparse
import asyncio
import json
import re
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1]))  # so that it also runs as a plain script

from vllm_omni_chatterbox.audio.decode import Samples, decode
from vllm_omni_chatterbox.audio.encode import to_pcm
from vllm_omni_chatterbox.quality.aligner import DEFAULT_ALIGNER, RATE, WhisperAligner
from vllm_omni_chatterbox.synthesis.words import EstimatingAligner

FRAMES_PER_SECOND = 100


def reference(samples: Samples, words: list[str]) -> np.ndarray:
    from pocketsphinx import Decoder

    decoder = Decoder(samprate=RATE, bestpath=False, loglevel="FATAL")
    decoder.set_align_text(" ".join(re.sub(r"[^a-z']", "", word.lower()) for word in words))
    decoder.start_utt()
    decoder.process_raw(to_pcm(samples), full_utt=True)
    decoder.end_utt()
    spans = [(word.start_frame, word.end_frame + 1) for word in decoder.seg() if word.word[0] not in "<[("]
    return np.array(spans) / FRAMES_PER_SECOND


def measure(model: str, recordings: list[tuple[Samples, list[str]]]) -> dict[str, float]:
    aligner = EstimatingAligner() if model == "estimate" else WhisperAligner(model)
    errors, taken = [], 0.0
    for samples, words in recordings:
        started = time.process_time()
        spans = asyncio.run(aligner.align(samples, RATE, [f" {word}" for word in words], "en"))
        taken += time.process_time() - started
        errors.append(np.abs(np.array(spans) - reference(samples, words)).ravel())
    ms = 1000 * np.concatenate(errors)
    return {
        "words": len(ms) // 2,
        "median_ms": round(np.median(ms)),
        "mean_ms": round(ms.mean()),
        "worst_ms": round(ms.max()),
        "within_100_ms": round((ms <= 100).mean(), 2),
        "core_seconds_per_audio_second": round(taken * RATE / sum(len(samples) for samples, _ in recordings), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", nargs="+", type=Path, help="each with its transcript beside it, as NAME.txt")
    parser.add_argument("--aligner", nargs="+", default=[DEFAULT_ALIGNER], help="Whisper models, or `estimate`")
    args = parser.parse_args()
    recordings = [
        (decode(path.read_bytes(), RATE), path.with_suffix(".txt").read_text().split()) for path in args.recordings
    ]
    print(json.dumps({model: measure(model, recordings) for model in args.aligner}, indent=2))


if __name__ == "__main__":
    main()
