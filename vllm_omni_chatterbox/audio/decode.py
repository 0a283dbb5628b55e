"""Any common audio file to mono samples, within limits that hold while decoding."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import soxr
from numpy.typing import NDArray

Samples = NDArray[np.float32]

MAX_CLIP_BYTES = 25 * 2**20
MAX_CLIP_SECONDS = 600
_JUDGED_SECONDS = 60
_CANCELLED = 0.2  # of the channels' mean energy. Unrelated channels, or one silent one, keep 0.5.
# FFmpeg also opens playlists, which would let a clip name other files and hosts.
_CONTAINERS = "wav,w64,aiff,au,caf,flac,mp3,aac,ogg,mov,matroska,asf,amr,wv"


@dataclass(frozen=True)
class Clip:
    samples: Samples
    rate: int


def check_clip_size(size: int) -> None:
    if size > MAX_CLIP_BYTES:
        raise ValueError(f"the clip is larger than {MAX_CLIP_BYTES // 2**20} MB")


def decode(data: bytes, rate: int, max_seconds: float | None = MAX_CLIP_SECONDS) -> Samples:
    return np.concatenate([np.empty(0, np.float32), *decode_blocks(data, rate, max_seconds)])


def decode_blocks(data: bytes | Path, rate: int, max_seconds: float | None = MAX_CLIP_SECONDS) -> Iterator[Samples]:
    """The mean of the channels at `rate`, as long as `librosa.load` would make it.

    Where the channels cancel, as when one is wired the wrong way round, the loudest is taken alone.
    """
    resampler, source_rate, read, written = None, 0, 0, 0
    channel = _lone_channel(data)
    for frames, frame_rate in _frames(data):
        clip = Clip(frames.mean(axis=1) if channel is None else frames[:, channel % frames.shape[1]].copy(), frame_rate)
        if resampler is None:
            resampler, source_rate = soxr.ResampleStream(clip.rate, rate, 1), clip.rate
        if clip.rate != source_rate:
            raise ValueError("the audio changes its sample rate midway")
        read += len(clip.samples)
        if max_seconds is not None and read > max_seconds * source_rate:
            raise ValueError(f"the audio is longer than {max_seconds / 60:g} minutes")
        block = resampler.resample_chunk(clip.samples)
        written += len(block)
        yield block
    if resampler is None:
        raise ValueError("the file holds no audio")
    tail = resampler.resample_chunk(np.empty(0, np.float32), last=True)
    yield _fit(tail, max(0, -(-read * rate // source_rate) - written))


def resample(clip: Clip, rate: int) -> Samples:
    if clip.rate == rate:
        return clip.samples
    return _fit(soxr.resample(clip.samples, clip.rate, rate), -(-len(clip.samples) * rate // clip.rate))


def _lone_channel(data: bytes | Path) -> int | None:
    energies, mixed, seconds = 0.0, 0.0, 0.0
    for frames, rate in _frames(data):
        if frames.shape[1] != 2 or (seconds := seconds + len(frames) / rate) > _JUDGED_SECONDS:
            break
        energies += np.square(frames, dtype=np.float64).sum(axis=0)
        mixed += np.square(frames.mean(axis=1), dtype=np.float64).sum()
    return int(np.argmax(energies)) if mixed < _CANCELLED * np.mean(energies) else None


def _frames(data: bytes | Path) -> Iterator[tuple[Samples, int]]:
    """Blocks of [sample, channel], each with its rate."""
    if not (data.stat().st_size if isinstance(data, Path) else data):
        raise ValueError("the file is empty")
    try:
        options = {"format_whitelist": _CONTAINERS, "protocol_whitelist": "none"}
        with (
            data.open("rb") if isinstance(data, Path) else io.BytesIO(data) as file,
            av.open(file, "r", container_options=options, metadata_errors="ignore") as container,
        ):
            if not container.streams.audio:
                raise ValueError("the file has no audio track")
            to_float = av.AudioResampler(format="flt", threads=1)  # more would stay until it is collected
            for packet in container.demux(container.streams.audio[0]):
                for frame in _decoded(packet):
                    for converted in to_float.resample(frame):
                        samples = converted.to_ndarray().astype(np.float32, copy=False).reshape(converted.samples, -1)
                        if not np.isfinite(samples).all():
                            raise ValueError("the audio holds samples that are not finite")
                        yield samples, converted.sample_rate
    except av.FFmpegError as error:
        raise ValueError("the file is not audio in a known format (wav, flac, mp3, m4a, ogg, webm, ...)") from error


def _decoded(packet: av.Packet) -> list[av.AudioFrame]:
    try:
        return [frame for frame in packet.decode() if isinstance(frame, av.AudioFrame)]
    except av.InvalidDataError:  # players skip a stray tag or a cut-off last frame too
        return []


def _fit(samples: Samples, length: int) -> Samples:
    return np.pad(samples[:length], (0, max(0, length - len(samples))))
