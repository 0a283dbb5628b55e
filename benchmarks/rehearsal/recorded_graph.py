"""Stands in for a CUDA graph: it runs the same operators on the same tensors again, and none of the Python."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

WAITS = (torch.ops.aten.item.default, torch.ops.aten._local_scalar_dense.default, torch.ops.aten.nonzero.default)


class RecordedGraph(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self._calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if operator in WAITS:
            raise RuntimeError(f"{operator} would wait for the device, which a capture forbids")
        result = operator(*args, **kwargs or {})
        self._calls.append((operator, args, kwargs or {}, result))
        return result

    @torch.inference_mode()
    def replay(self) -> None:
        for operator, args, kwargs, recorded in self._calls:
            for place, value in zip(tree_leaves(recorded), tree_leaves(operator(*args, **kwargs)), strict=True):
                if torch.is_tensor(place) and place.data_ptr() != value.data_ptr():
                    place.copy_(value)


@contextmanager
def recording(graph: RecordedGraph, **_: Any) -> Iterator[None]:
    """As `torch.cuda.graph`."""
    with graph:
        yield


def capture(run: Callable[[], torch.Tensor]) -> Callable[[], torch.Tensor]:
    with RecordedGraph() as graph:
        output = run()

    def replay() -> torch.Tensor:
        graph.replay()
        return output

    return replay
