"""The formats that speech is delivered in."""

from collections.abc import Sequence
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
ALL_FORMATS = FORMATS | TELEPHONE_FORMATS  # that a server streams
# MP4 is finished by seeking back, so it is only for files.
MP4_FORMATS = {name: Format("audio/mp4", "mp4", "aac", 64_000) for name in ("m4b", "m4a")}
FILE_FORMATS = FORMATS | MP4_FORMATS
OPUS_RATES = (8000, 16000, 24000, 48000)
_MP3_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
_FULL_RATE_MP3_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_SUFFIXES = {f".{name}": name for name in FILE_FORMATS} | {".ogg": "opus", ".raw": "pcm"}


@dataclass(frozen=True)
class Encoding:
    format: str
    rate: int
    bit_rate: int | None = None  # None is the format's own

    def __post_init__(self) -> None:
        """An encoder would change a bit rate that it cannot make, and not say so."""
        if self.format == "opus" and self.rate not in OPUS_RATES:
            raise ValueError(f"opus takes a sample rate of {', '.join(map(str, OPUS_RATES))}")
        if self.bit_rate is None:
            return
        if not self.is_lossy:
            raise ValueError(f"{self.format} has no bit rate to choose; use mp3, m4b, aac or opus")
        allowed = self._kilobits()
        if self.bit_rate / 1000 not in allowed:
            listed = f"{allowed[0]} to {allowed[-1]}" if isinstance(allowed, range) else ", ".join(map(str, allowed))
            raise ValueError(f"{self.format} at {self.rate} Hz takes a bit rate of {listed} kbit/s")

    @property
    def is_lossy(self) -> bool:
        return FILE_FORMATS[self.format].bit_rate is not None

    def _kilobits(self) -> Sequence[int]:
        if self.format == "mp3":
            return _FULL_RATE_MP3_KILOBITS if self.rate >= 32000 else _MP3_KILOBITS[: 8 if self.rate < 16000 else None]
        return range(8, 1 + (256 if self.format == "opus" else 6 * self.rate // 1000))


def format_of(path: Path) -> str:
    if (suffix := path.suffix.lower()) not in _SUFFIXES:
        raise ValueError(f"{path.name} does not end in one of {', '.join(_SUFFIXES)}")
    return _SUFFIXES[suffix]
