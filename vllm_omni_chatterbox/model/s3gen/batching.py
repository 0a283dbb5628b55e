"""Runs a network on rows of different lengths: eagerly, or on fixed shapes that a CUDA graph replays."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

logger = logging.getLogger(__name__)

LEAST_SHARE_OF_LONGEST_ROW = 0.7  # a shorter row would be mostly padding
GRAPH_TOLERANCE = 1e-2  # relative; a broken capture is off by far more, and another kernel by far less

Row = Sequence[torch.Tensor]  # one tensor for each input; the first one's length is the row's
Network = Callable[..., torch.Tensor]  # takes the rows' lengths (None if none is padded), then the inputs
Capture = Callable[[Callable[[], torch.Tensor]], Callable[[], torch.Tensor]]


@dataclass(frozen=True)
class _Bucket:
    lengths: torch.Tensor
    inputs: list[torch.Tensor]
    replay: Callable[[], torch.Tensor]

    def run(self, rows: Sequence[Row]) -> torch.Tensor:
        self.fill(rows)
        return self.replay()[: len(rows)].clone()  # graphs share their memory

    def fill(self, rows: Sequence[Row]) -> None:
        unused = len(self.lengths) - len(rows)  # rows of length 1, as attention to nothing is not a number
        self.lengths.copy_(torch.tensor([len(row[0]) for row in rows] + [1] * unused))
        for buffer, column in zip(self.inputs, zip(*rows, strict=True), strict=True):
            given = pad_sequence(list(column), batch_first=True)
            buffer.zero_()[: len(given), : given.shape[1]] = given


class Batched:
    def __init__(self, name: str, network: Network, device: torch.device) -> None:
        self._name, self._network, self._device = name, network, device
        self._buckets: dict[tuple[int, int], _Bucket] = {}

    def __call__(self, rows: Sequence[Row]) -> torch.Tensor:
        """A row's result is followed by padding, which the caller cuts off."""
        lengths = [len(row[0]) for row in rows]
        fitting = [shape for shape in self._buckets if shape[0] >= len(rows) and shape[1] >= max(lengths)]
        if fitting:
            return self._buckets[min(fitting, key=lambda shape: shape[0] * shape[1])].run(rows)
        inputs = [pad_sequence(list(column), batch_first=True).to(self._device) for column in zip(*rows, strict=True)]
        return self._network(torch.tensor(lengths).to(self._device) if len(set(lengths)) > 1 else None, *inputs)

    def add_buckets(self, shapes: Iterable[tuple[int, int]], example: Callable[[int], Row], capture: Capture) -> None:
        """`shapes` are rows and lengths. If any graph fails or differs from eager, none is used."""
        try:
            for rows, length in sorted(shapes, key=lambda shape: -shape[0] * shape[1]):  # the rest reuse its memory
                self._buckets[rows, length] = self._checked_bucket(rows, length, example, capture)
        except Exception as error:
            self._buckets.clear()
            logger.warning("The %s runs eagerly, which is slower: its CUDA graph failed (%s)", self._name, error)

    @property
    def bucket_count(self) -> int:
        return len(self._buckets)

    def _checked_bucket(self, rows: int, length: int, example: Callable[[int], Row], capture: Capture) -> _Bucket:
        lengths = torch.full((rows,), length, device=self._device)
        inputs = [torch.stack([part] * rows).to(self._device) for part in example(length)]

        def eager() -> torch.Tensor:
            return self._network(lengths, *inputs)

        bucket = _Bucket(lengths, inputs, capture(eager))
        # Other values than those captured, or a graph that ignored its inputs would pass.
        replayed = bucket.run([example(length - 1 - row) for row in range(rows)])
        expected = eager()
        if not (error := float((replayed - expected).abs().max() / expected.abs().max())) <= GRAPH_TOLERANCE:
            raise ArithmeticError(f"{rows} rows of {length} differ from eager by {error:.1e}")
        return bucket


def cuda_capture() -> Capture:
    """The graphs that it makes share one pool of memory, so each result must be copied before the next replay."""
    pool, stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()

    def capture(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            run()  # libraries pick kernels and allocate on first use, which a capture forbids
        torch.cuda.current_stream().wait_stream(stream)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, pool=pool, stream=stream, capture_error_mode="thread_local"):
            output = run()

        def replay() -> torch.Tensor:
            graph.replay()
            return output

        return replay

    return capture


def group_rows(frames: dict[int, int], max_frames: int, max_rows: int) -> Iterator[list[int]]:
    """Batch rows of like length, within a budget of padded frames. A row over the budget goes alone."""
    group: list[int] = []
    for index in sorted(frames, key=frames.__getitem__):
        longest = frames[index]
        if group and (
            len(group) == max_rows
            or (len(group) + 1) * longest > max_frames
            or frames[group[0]] < LEAST_SHARE_OF_LONGEST_ROW * longest
        ):
            yield group
            group = []
        group.append(index)
    if group:
        yield group
