"""Encodes new voices on a GPU. Those that arrive together share a batch, and the CPU takes a batch that fails."""

import logging
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import SimpleQueue

import torch

from vllm_omni_chatterbox.voices.encoder import ClipEncoder, ClipEncoding, Features

logger = logging.getLogger(__name__)

MOST_CLIPS = 8
VECTOR_TOLERANCE = 1e-2  # relative
LEAST_SHARE_OF_SAME_TOKENS = 0.9  # a token is a rounded number, so another kernel changes a few


class GpuClipEncoder:
    def __init__(self, gpu: ClipEncoder, cpu: ClipEncoder) -> None:
        self._gpu, self._cpu = gpu, cpu
        self._waiting: SimpleQueue[tuple[Features, Future[ClipEncoding | None]]] = SimpleQueue()
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="gpu-voices")  # CUDA's libraries warm up by thread

    def check(self, clips: Sequence[Features]) -> None:
        """Raises unless a batch on the GPU gives what each clip gives alone on the CPU."""
        for clip, ours in zip(clips, self._thread.submit(self._on_gpu, clips).result(), strict=True):
            for name, part, plain in zip(ClipEncoding._fields, ours, self._cpu.encode([clip])[0], strict=True):
                if not _agree(part, plain):
                    raise ArithmeticError(f"the GPU and the CPU differ in a voice's {name}")

    def encode(self, clip: Features) -> ClipEncoding:
        """Any number of threads may call it."""
        encoded: Future[ClipEncoding | None] = Future()
        self._waiting.put((clip, encoded))
        self._thread.submit(self._take_batch)
        return encoded.result() or self._cpu.encode([clip])[0]

    def _take_batch(self) -> None:
        batch = [self._waiting.get() for _ in range(min(MOST_CLIPS, self._waiting.qsize()))]
        if not batch:  # an earlier one took this clip too
            return
        results: Sequence[ClipEncoding | None] = [None] * len(batch)
        try:
            results = self._on_gpu([clip for clip, _ in batch])
        except Exception as error:
            logger.warning("A new voice is encoded on the CPU, which is slower: the GPU failed (%s)", str(error))
        for (_, encoded), result in zip(batch, results, strict=True):
            encoded.set_result(result)
        if self._waiting.empty():  # a long clip takes much, and the stages share the card
            release_gpu_memory()

    def _on_gpu(self, clips: Sequence[Features]) -> list[ClipEncoding]:
        with _without_cudnn():
            return self._gpu.encode(clips)


def release_gpu_memory() -> None:
    with suppress(RuntimeError):  # after some faults, every call to CUDA fails
        torch.cuda.empty_cache()


@contextmanager
def _without_cudnn() -> Iterator[None]:
    """It would plan some 60 convolutions anew for each length of clip, and round them to TF32."""
    before, torch.backends.cudnn.enabled = torch.backends.cudnn.enabled, False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = before


def _agree(ours: torch.Tensor, plain: torch.Tensor) -> bool:
    if ours.shape != plain.shape:
        return False
    if ours.is_floating_point():
        return bool((ours - plain).norm() <= VECTOR_TOLERANCE * plain.norm())
    return bool((ours == plain).float().mean() >= LEAST_SHARE_OF_SAME_TOKENS)
