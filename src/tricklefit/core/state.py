"""A model's state as named arrays that can grow, and that know what changed since they were saved."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tricklefit.core.packing import Arrays
from tricklefit.errors import Damaged

Tracking = Literal["compare", "append", "mark"]
_NO_MARKS: NDArray[np.uint8] = np.empty(0, np.uint8)


class Buffer:
    """An array whose first `size` rows are in use.

    Changes are found by comparing with a copy (small arrays), by length (arrays that only grow), or from
    `marks` that kernels set on the rows they write (large arrays).
    """

    def __init__(self, initial: NDArray[Any], tracking: Tracking) -> None:
        self.tracking = tracking
        self.replace(initial)

    @property
    def used(self) -> NDArray[Any]:
        return self.data[: self.size]

    def replace(self, array: NDArray[Any]) -> None:
        self.data = np.array(array, order="C")
        self.size = len(array)
        self.marks = np.zeros(self.size, np.uint8) if self.tracking == "mark" else _NO_MARKS
        self._saved_size: int | None = None
        self._saved = self.data[:0]

    def reserve(self, rows: int) -> None:
        if rows > len(self.data):
            capacity = max(rows, len(self.data) * 3 // 2)
            self.data = _enlarged(self.used, capacity)
            if self.tracking == "mark":
                self.marks = _enlarged(self.marks[: self.size], capacity)

    def grow(self, size: int) -> None:
        """New rows are zero."""
        self.reserve(size)
        self.size = size

    def extend(self, rows: NDArray[Any]) -> None:
        start = self.size
        self.grow(start + len(rows))
        self.data[start : self.size] = rows

    def mark_saved(self) -> None:
        self._saved_size = self.size
        self.marks[: self.size] = 0
        if self.tracking == "compare":
            self._saved = self.used.copy()

    def changes(self) -> Arrays:
        if self._saved_size is None:
            return {"whole": self.used}
        old = self.data[: self._saved_size].reshape(-1)
        places = self._changed_places(old, self._saved_size)
        if 2 * len(places) > len(old):
            return {"whole": self.used}
        changes: Arrays = {"places": places.astype(np.int32), "values": old[places]} if len(places) else {}
        if self.size > self._saved_size:
            changes["tail"] = self.data[self._saved_size : self.size]
        return changes

    def _changed_places(self, old: NDArray[Any], rows: int) -> NDArray[np.intp]:
        if self.tracking == "compare":
            # As bits, so that -0.0 differs from 0.0.
            return (old.view(np.int64) != self._saved.reshape(-1).view(np.int64)).nonzero()[0]
        marked = self.marks[:rows].view(np.bool_).nonzero()[0]
        if not len(marked):
            return marked
        width = len(old) // rows
        return (marked[:, None] * width + np.arange(width)).reshape(-1)

    def apply(self, changes: Arrays) -> None:
        if "whole" in changes:
            self.replace(changes["whole"])
        if "places" in changes:
            self.data.reshape(-1)[changes["places"]] = changes["values"]
        if "tail" in changes:
            self.extend(changes["tail"])


def _enlarged(array: NDArray[Any], rows: int) -> NDArray[Any]:
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class State:
    def __init__(self) -> None:
        self._buffers: dict[str, Buffer] = {}

    def add(self, name: str, initial: NDArray[Any], tracking: Tracking = "compare") -> Buffer:
        buffer = self._buffers[name] = Buffer(initial, tracking)
        return buffer

    @property
    def nbytes(self) -> int:
        return sum(buffer.used.nbytes for buffer in self._buffers.values())

    def arrays(self) -> Arrays:
        return {name: buffer.used for name, buffer in self._buffers.items()}

    def load(self, arrays: Arrays) -> None:
        """Take arrays of the same names, types and shapes as the present ones, but for their length."""
        require(arrays.keys() == self._buffers.keys(), "the set of arrays")
        for name, buffer in self._buffers.items():
            array, blank = arrays[name], buffer.data
            require(array.dtype == blank.dtype, f"the type of {name}")
            require(array.ndim == blank.ndim and array.shape[1:] == blank.shape[1:], f"the shape of {name}")
            require(array.dtype.kind != "f" or np.isfinite(array).all(), f"a number in {name}")
            buffer.replace(array)

    def mark_saved(self) -> None:
        for buffer in self._buffers.values():
            buffer.mark_saved()

    def changes(self) -> Arrays:
        return {
            f"{name}:{part}": array
            for name, buffer in self._buffers.items()
            for part, array in buffer.changes().items()
        }

    def apply(self, changes: Arrays) -> None:
        by_buffer: dict[str, Arrays] = {}
        for key, array in changes.items():
            name, part = key.split(":")
            by_buffer.setdefault(name, {})[part] = array
        for name, parts in by_buffer.items():
            self._buffers[name].apply(parts)


def require(condition: object, what: str) -> None:
    if not condition:
        raise Damaged(f"the model's state is inconsistent: {what} is wrong")


def within(values: Any, low: float, high: float) -> bool:
    return bool(np.all((values >= low) & (values <= high)))
