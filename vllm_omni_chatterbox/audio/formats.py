"""The formats that speech is delivered in."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

FormatName = Literal["mp3", "opus", "aac", "flac", "wav", "pcm", "mulaw", "alaw"]
SampleRate = Literal[8000, 16000, 22050, 24000, 32000, 44100, 48000]


@dataclass(frozen=True)
class Format:
    media_type: str
    container: str | None = None
    codec: str | None = None
    bit_rate: int | None = None


FORMATS = {
    "mp3": Format("audio/mpeg", "mp3", "libmp3lame", 96_000),
    "opus": Format("audio/ogg", "ogg", "libopus", 48_000),
    "aac": Format("audio/aac", "adts", "aac", 80_000),
    "flac": Format("audio/flac", "flac", "flac"),
    "wav": Format("audio/wav"),
    "pcm": Format("audio/pcm"),
}
# G.711. It has no header, and whoever reads it takes it for 8 kHz, so it is not offered for files.
TELEPHONE_FORMATS = {
    "mulaw": Format("audio/pcmu", "mulaw", "pcm_mulaw"),
    "alaw": Format("audio/pcma", "alaw", "pcm_alaw"),
}
TELEPHONE_RATE = 8000
ALL_FORMATS = FORMATS | TELEPHONE_FORMATS
_SUFFIXES = {f".{name}": name for name in FORMATS} | {".ogg": "opus", ".raw": "pcm"}


def format_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise ValueError(f"{path.name} does not end in one of {', '.join(_SUFFIXES)}")
    return _SUFFIXES[suffix]
