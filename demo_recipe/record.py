"""Adds clips of the teacher reading random words, with their pitch, to WORK/clips."""

import random
import time

import numpy as np
import parselmouth

from demo_recipe.signals import FRAME_SAMPLES, SAMPLE_RATE
from demo_recipe.teacher import Teacher
from demo_recipe.workspace import Workspace, positive, step_parser

FEWEST_CLIPS = 20  # however short the time, the flow needs enough audio to cut its longest example from


def pitch(audio: np.ndarray) -> np.ndarray:
    """F0 in Hz at the centre of every mel frame, 0 where unvoiced."""
    track = parselmouth.Sound(audio, SAMPLE_RATE).to_pitch_ac(time_step=0.01, pitch_floor=110, pitch_ceiling=450)
    centres = (np.arange(len(audio) // FRAME_SAMPLES) + 0.5) * (FRAME_SAMPLES / SAMPLE_RATE)
    return np.nan_to_num([track.get_value_at_time(centre) for centre in centres]).astype(np.float32)


def run(work: Workspace, minutes: float) -> None:
    teacher = Teacher(work)
    work.clips.mkdir(exist_ok=True)
    index, deadline = len(list(work.clips.glob("*.npz"))), time.process_time() + 60 * minutes
    while time.process_time() < deadline or index < FEWEST_CLIPS:
        rng = random.Random(index)
        text = teacher.lexicon.sentence(rng, rng.randint(8, 80))
        audio = teacher.speak(text)
        np.savez(work.clips / f"{index:05}.npz", text=text, audio=audio.astype(np.float16), f0=pitch(audio))
        index += 1
    print(f"record: {index} clips", flush=True)


if __name__ == "__main__":
    parser = step_parser(__doc__)
    parser.add_argument("minutes", type=positive, help="CPU minutes to record for")
    args = parser.parse_args()
    run(args.work, args.minutes)
