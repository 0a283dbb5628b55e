"""What the tests of `say` speak, and how they read its files."""

import re
from pathlib import Path

from tests.support import RATE, synthetic_clip
from vllm_omni_chatterbox.audio.decode import decode

HUM = decode(synthetic_clip(8, 0), RATE)
SAMPLES_A_LETTER = RATE // 20
STORY = [f"This is the {word} sentence." for word in ("first", "second", "third", "fourth", "fifth", "last")]


def heard(name, rate=RATE):
    return decode(Path(name).read_bytes(), rate)


def texts(requests):
    return [body["input"].strip() for body in requests]


def names(folder="."):
    return sorted(path.name for path in Path(folder).iterdir())


def cues(name):
    blocks = re.findall(r"00:(\d\d):([\d,]+) --> 00:(\d\d):([\d,]+)\n(.*?)\n\n", Path(name).read_text(), re.DOTALL)

    def seconds(minutes, rest):
        return 60 * int(minutes) + float(rest.replace(",", "."))

    return [(text, seconds(*times[:2]), seconds(*times[2:])) for *times, text in blocks]
