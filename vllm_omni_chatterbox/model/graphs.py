"""Captures CUDA graphs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

Capture = Callable[[Callable[[], torch.Tensor]], Callable[[], torch.Tensor]]


@dataclass(frozen=True)
class _Pool:
    """Graphs that share memory and a stream. None may end before the rest: it frees the stream's cuBLAS workspace."""

    handle: Any
    stream: torch.cuda.Stream
    graphs: list[torch.cuda.CUDAGraph] = field(default_factory=list)

    def capture(self, run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        graph, number = torch.cuda.CUDAGraph(), len(self.graphs)
        self.graphs.append(graph)
        # torch leaves its own stream in use if a capture cannot be ended.
        with (
            torch.cuda.stream(self.stream),
            torch.cuda.graph(graph, pool=self.handle, stream=self.stream, capture_error_mode="thread_local"),
        ):
            output = run()

        def replay() -> torch.Tensor:
            self.graphs[number].replay()
            return output

        return replay

    def warm_up(self, run: Callable[[], torch.Tensor]) -> None:
        """Libraries pick kernels and allocate on first use, which a capture forbids."""
        self.stream.wait_stream(torch.cuda.current_stream())
        try:
            with torch.cuda.stream(self.stream):
                run()
        finally:
            torch.cuda.current_stream().wait_stream(self.stream)


_unended: list[_Pool] = []  # torch's allocator may still point at a graph whose capture could not be ended


def cuda_capture() -> Capture:
    """The graphs that it makes share one pool of memory, so each result must be copied before the next replay."""
    pool = _Pool(torch.cuda.graph_pool_handle(), torch.cuda.Stream())

    def capture(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        nonlocal pool
        pool.warm_up(run)
        try:
            return pool.capture(run)
        except Exception as error:  # the pool's graphs still replay, but it may refuse another
            if not isinstance(error, torch.OutOfMemoryError):
                _unended.append(pool)
            pool = _Pool(torch.cuda.graph_pool_handle(), torch.cuda.Stream())
            raise

    return capture
