"""Runs a network on rows of different lengths: eagerly, or on fixed shapes that a CUDA graph replays."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import torch
from torch.nn.utils.rnn import pad_sequence

from vllm_omni_chatterbox.model.graphs import Capture
from vllm_omni_chatterbox.model.layers import longs, upload
from vllm_omni_chatterbox.model.left_out import leave_out
from vllm_omni_chatterbox.model.s3gen.shapes import Shape, smallest_fit
from vllm_omni_chatterbox.model.steps import Steps

GRAPH_TOLERANCE = 1e-2  # of a row's peak; a broken capture is off by far more, and another kernel by far less

Row = Sequence[torch.Tensor]  # one tensor for each input; the first one's length is the row's
Network = Callable[..., torch.Tensor]  # takes the rows' lengths (None if none is padded), then the inputs


@dataclass(frozen=True)
class _Bucket:
    lengths: torch.Tensor
    inputs: list[torch.Tensor]

    def fill(self, rows: Sequence[Row]) -> None:
        self.set_lengths(_lengths(rows))
        for slot, column in zip(range(len(self.inputs)), zip(*rows, strict=True), strict=True):
            self.put_rows(slot, column)

    def set_lengths(self, lengths: list[int]) -> None:
        unused = self.lengths.shape[0] - len(lengths)  # rows of length 1, as attention to nothing is not a number
        self.lengths.copy_(upload(longs(lengths + [1] * unused), self.lengths.device))

    def put(self, slot: int, given: torch.Tensor) -> None:
        count, length = given.shape[:2]
        rows = self.inputs[slot][:count]  # no row reads another, so the rest may be stale
        rows[:, :length] = upload(given, rows.device)
        if length < rows.shape[1]:
            rows[:, length:].zero_()

    def put_rows(self, slot: int, given: Sequence[torch.Tensor]) -> None:
        """Rows on the host are padded there, so that they are one upload."""
        rows = self.inputs[slot][: len(given)]
        if given[0].device != rows.device:
            self.put(slot, pad_sequence(list(given), batch_first=True))
        else:
            places = [row[: part.shape[0]] for row, part in zip(rows.zero_().unbind(), given, strict=True)]
            torch._foreach_copy_(places, list(given))  # one kernel for all


class Batched:
    """No call waits for the device."""

    def __init__(self, name: str, network: Network, device: torch.device) -> None:
        self._name, self._network, self._device = name, network, device
        self._graphs: dict[Shape, tuple[_Bucket, Callable[[], torch.Tensor]]] = {}
        self._storage: dict[int, torch.Tensor] = {}
        self._filled_by: object = None  # whose lengths and first input the buffers hold

    @property
    def shapes(self) -> Collection[Shape]:
        """Those with a graph."""
        return self._graphs.keys()

    def __call__(self, rows: Sequence[Row]) -> torch.Tensor:
        """A row's result is followed by padding, which the caller cuts off."""
        if shape := self._shape_for(_lengths(rows)):
            return self._replay(shape, rows)
        return self._network(*self._arguments(*padded(rows)))

    def in_steps(self, rows: Sequence[Row], eager: Callable[..., Steps[torch.Tensor]]) -> Steps[torch.Tensor]:
        """As a call, with `eager` as the network's own steps. A graph is a single step."""
        if shape := self._shape_for(_lengths(rows)):
            return self._replay(shape, rows)
        return (yield from eager(*self._arguments(*padded(rows))))

    def given(self, lengths: list[int], first: torch.Tensor) -> Callable[..., torch.Tensor]:
        """A call that takes the other inputs, padded like `first`. Its result lasts until any graph runs again.

        Its keywords spare the network some work. A graph does without them.
        """
        shape, mark = self._shape_for(lengths), object()

        def run(*others: torch.Tensor, **shortcuts: int) -> torch.Tensor:
            if not shape:
                return self._network(*self._arguments(lengths, [first, *others]), **shortcuts)
            bucket, replay = self._graphs[shape]
            if self._filled_by is not mark:  # another batch may have run between two calls
                bucket.set_lengths(lengths)
                bucket.put(0, first)
                self._filled_by = mark
            for slot, other in zip(range(1, len(bucket.inputs)), others, strict=True):
                bucket.put(slot, other)
            return replay()[: len(lengths)]

        return run

    def add_graphs(self, shapes: Collection[Shape], example: Callable[[int], Row], capture: Capture) -> None:
        """A graph that fails, or differs from eager, is left out."""
        faults = []
        for shape in sorted(shapes, key=lambda shape: -shape[0] * shape[1]):  # the rest reuse the largest's memory
            try:
                self._add_graph(*shape, example, capture)
            except Exception as error:
                faults.append(f"{shape[0]} rows of {shape[1]}: {error}")
        if faults:
            leave_out(f"graphs for the {self._name}", f"{len(faults)} of {len(shapes)} failed ({faults[0]})")

    def _shape_for(self, lengths: list[int]) -> Shape | None:
        return smallest_fit(self._graphs, len(lengths), max(lengths))

    def _replay(self, shape: Shape, rows: Sequence[Row]) -> torch.Tensor:
        (bucket, replay), self._filled_by = self._graphs[shape], None
        bucket.fill(rows)
        return replay()[: len(rows)].clone()  # graphs share their memory

    def _arguments(self, lengths: list[int], inputs: Sequence[torch.Tensor]) -> list[torch.Tensor | None]:
        unlike = upload(longs(lengths), self._device) if len(set(lengths)) > 1 else None
        return [unlike, *(upload(given, self._device) for given in inputs)]

    def _add_graph(self, rows: int, length: int, example: Callable[[int], Row], capture: Capture) -> None:
        first = example(length)
        lengths = torch.empty(rows, dtype=torch.long, device=self._device)
        bucket = _Bucket(
            lengths, [self._buffer(slot, part.expand(rows, *part.shape)) for slot, part in enumerate(first)]
        )

        def eager() -> torch.Tensor:
            return self._network(bucket.lengths, *bucket.inputs)

        # Every input differs from the captured one, and each row's length, or a graph that ignored it would pass.
        shorter = [example(length - (1 + row) * length // (2 * rows + 2)) for row in range(rows)]
        others = [[0.5 * part if part.is_floating_point() else part for part in row] for row in shorter]
        bucket.fill(others)
        expected = eager()
        output = self._buffer(len(first), expected)
        bucket.fill([first] * rows)
        replay = capture(lambda: output.copy_(eager()))
        bucket.fill(others)
        errors = (replay() - expected).flatten(1).abs().amax(1) / expected.flatten(1).abs().amax(1)
        if not (error := float(errors.max())) <= GRAPH_TOLERANCE:
            raise ArithmeticError(f"it differs from eager by {error:.1e}")
        self._graphs[rows, length] = bucket, replay

    def _buffer(self, slot: int, like: torch.Tensor) -> torch.Tensor:
        """One graph runs at a time, so all take an input, or leave their output, in the same place."""
        if slot not in self._storage or len(self._storage[slot]) < like.numel():
            self._storage[slot] = torch.empty(like.numel(), dtype=like.dtype, device=self._device)
        return self._storage[slot][: like.numel()].view(like.shape)


def padded(rows: Sequence[Row]) -> tuple[list[int], list[torch.Tensor]]:
    """The rows' lengths, and each input as one batch."""
    columns = zip(*rows, strict=True)
    return _lengths(rows), [pad_sequence(list(column), batch_first=True) for column in columns]


def _lengths(rows: Sequence[Row]) -> list[int]:
    return [row[0].shape[0] for row in rows]
