"""One file of tensors, read lazily, with errors that name it."""

import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open

from vllm_omni_chatterbox.errors import CheckpointError

REOPEN_AFTER_BYTES = 32 * 2**20

Shapes = dict[str, tuple[int, ...]]


def read_pickled_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except Exception as error:  # torch raises a different type for each kind of damage
        raise _unreadable(path, error) from error


class WeightFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        # An old pickle cannot be mapped, so each opening would read all of it again.
        self._is_mapped = path.suffix == ".safetensors" or zipfile.is_zipfile(path)
        self.shapes: Shapes
        self._open: Callable[[], Callable[[str], torch.Tensor]]
        if path.suffix == ".safetensors":
            try:
                file = safe_open(path, framework="pt")
            except (SafetensorError, OSError) as error:
                raise _unreadable(path, error) from error
            self.shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
            self._open = lambda: safe_open(path, framework="pt").get_tensor
        else:
            tensors = read_pickled_tensors(path)
            if not isinstance(tensors, Mapping) or not all(map(torch.is_tensor, tensors.values())):
                raise CheckpointError(f"{path} is not a table of tensors")
            self.shapes = {name: tuple(tensor.shape) for name, tensor in tensors.items()}
            self._open = lambda: read_pickled_tensors(path).__getitem__

    def read(self, names: Iterable[str]) -> Iterator[tuple[str, torch.Tensor]]:
        """A file holds each page that was read in this process's memory until it is closed, so it is closed often."""
        get_tensor, read_bytes = self._open(), 0
        for name in names:
            if self._is_mapped and read_bytes > REOPEN_AFTER_BYTES:
                get_tensor, read_bytes = self._open(), 0
            tensor = get_tensor(name).to(torch.float32, copy=True)
            read_bytes += tensor.nbytes
            yield name, tensor

    def size(self, name: str, axis: int) -> int:
        if name not in self.shapes:
            raise CheckpointError(f"{self.path} lacks the tensor {name}")
        if axis >= len(self.shapes[name]):
            raise CheckpointError(f"{self.path}: {name} has too few axes, {list(self.shapes[name])}")
        return self.shapes[name][axis]

    def count(self, prefix: str) -> int:
        """How many numbered layers there are under `prefix`."""
        pattern = re.compile(re.escape(prefix) + r"\.(\d+)\.")
        return 1 + max((int(match[1]) for name in self.shapes if (match := pattern.match(name))), default=0)

    def require(self, expected: Shapes) -> None:
        if missing := [name for name in expected if name not in self.shapes]:
            others = f" and {len(missing) - 1} more" if missing[1:] else ""
            raise CheckpointError(f"{self.path} lacks the tensor {missing[0]}{others}")
        for name, shape in expected.items():
            if self.shapes[name] != shape:
                raise CheckpointError(
                    f"{self.path}: {name} has the shape {list(self.shapes[name])}, "
                    f"where the file's other tensors call for {list(shape)}"
                )


def _unreadable(path: Path, error: Exception) -> CheckpointError:
    reason = str(error).partition("\n")[0] or type(error).__name__
    return CheckpointError(f"{path} cannot be read ({reason}). It may be truncated: download it again.")
