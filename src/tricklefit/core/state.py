"""A model's state as named arrays that can grow, and that know what changed since they were saved."""

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tricklefit.core.jit.compiled import Bytes, inline
from tricklefit.errors import Damaged

Arrays = dict[str, NDArray[Any]]
Tracking = Literal["compare", "append", "mark"]
_NO_MARKS: NDArray[np.uint8] = np.empty(0, np.uint8)
# Up to this size, finding the changed places would cost more than writing the whole array.
_SMALL_BYTES = 1024


@inline
def mark(marks: Bytes, row: int) -> None:
    """A bit for each row, so that a commit has little to look through even where there are millions."""
    marks[row >> 3] |= 1 << (row & 7)


class Buffer:
    """An array whose first `size` rows are in use.

    Changes are found by comparing with a copy (small arrays of 8-byte numbers), by length (arrays that only grow,
    or are replaced whole), or from `marks` that kernels set on the rows they write (large arrays).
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
        self.row_bytes = array.itemsize * math.prod(array.shape[1:])
        self.marks = np.zeros(self.size // 8 + 1, np.uint8) if self.tracking == "mark" else _NO_MARKS
        self._saved_size: int | None = None
        self._saved = b""

    def reserve(self, rows: int) -> None:
        if rows > len(self.data):
            capacity = max(rows, len(self.data) * 3 // 2)
            self.data = _enlarged(self.used, capacity)
            if self.tracking == "mark":
                self.marks = _enlarged(self.marks, capacity // 8 + 1)

    def grow(self, size: int) -> None:
        """New rows are zero."""
        self.reserve(size)
        self.size = size

    def extend(self, rows: NDArray[Any]) -> None:
        start = self.size
        self.grow(start + len(rows))
        self.data[start : self.size] = rows

    def mark_rows(self, rows: NDArray[np.intp]) -> None:
        np.bitwise_or.at(self.marks, rows >> 3, (1 << (rows & 7)).astype(np.uint8))

    def mark_saved(self) -> None:
        self._saved_size = self.size
        if self.tracking == "compare":
            self._saved = self.used.tobytes()
        elif self.size and self.tracking == "mark":
            self.marks.fill(0)

    def changes(self) -> Arrays:
        if self._saved_size is None:
            return {"whole": self.used}
        if not self.size:
            return {}
        if self.tracking == "append" or not self._saved_size * self.row_bytes:
            return self._tail(self._saved_size)
        if self.size * self.row_bytes <= _SMALL_BYTES:
            used = self.used
            if self.tracking == "compare":
                same = used.tobytes() == self._saved
            else:
                same = self.size == self._saved_size and not self.marks.tobytes().strip(b"\0")
            return {} if same else {"whole": used}
        old = self.data[: self._saved_size]
        if self.tracking == "compare":
            old = old.reshape(-1)
            # As bits, so that -0.0 differs from 0.0.
            places = (old.view(np.int64) != np.frombuffer(self._saved, np.int64)).nonzero()[0]
        else:
            places = _marked(self.marks, self._saved_size)
        if 2 * len(places) > len(old):
            return {"whole": self.used}
        changed: Arrays = {"places": places.astype(np.int32), "values": old[places]} if len(places) else {}
        return changed | self._tail(self._saved_size)

    def _tail(self, start: int) -> Arrays:
        return {"tail": self.data[start : self.size]} if self.size > start else {}

    def apply(self, changes: Arrays) -> None:
        if "whole" in changes:
            self.replace(changes["whole"])
        if "places" in changes:
            values = changes["values"]
            (self.data.reshape(-1) if values.ndim == 1 else self.data)[changes["places"]] = values
        if "tail" in changes:
            self.extend(changes["tail"])


def _marked(marks: Bytes, rows: int) -> NDArray[np.intp]:
    groups: NDArray[np.intp] = (marks[: rows // 8 + 1] != 0).nonzero()[0]
    if not len(groups):
        return groups
    bits = np.unpackbits(marks[groups], bitorder="little").nonzero()[0]
    places: NDArray[np.intp] = 8 * groups[bits >> 3] + (bits & 7)
    return places[: places.searchsorted(rows)]


def _enlarged(array: NDArray[Any], rows: int) -> NDArray[Any]:
    larger = np.zeros((rows, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger


class State:
    def __init__(self) -> None:
        self._buffers: dict[str, Buffer] = {}
        self._with_gaps: set[str] = set()

    def add(
        self, name: str, initial: NDArray[Any], tracking: Tracking = "compare", *, gaps: bool = False
    ) -> Buffer:
        """With `gaps`, the array may hold NaN."""
        if gaps:
            self._with_gaps.add(name)
        buffer = self._buffers[name] = Buffer(initial, tracking)
        return buffer

    @property
    def nbytes(self) -> int:
        return sum([buffer.size * buffer.row_bytes for buffer in self._buffers.values()])

    def include(self, folder: str, other: "State") -> None:
        """The other's arrays are stored with these from now on, each under `folder/name`."""
        self._buffers |= {f"{folder}/{name}": buffer for name, buffer in other._buffers.items()}
        self._with_gaps |= {f"{folder}/{name}" for name in other._with_gaps}

    def arrays(self, *, own: bool = False) -> Arrays:
        return {name: buffer.used for name, buffer in self._buffers.items() if not (own and "/" in name)}

    def load(self, arrays: Arrays) -> None:
        """Take arrays of the same names, types and shapes as the present ones, but for their length. All or none."""
        require(arrays.keys() == self._buffers.keys(), "the set of arrays")
        for name, buffer in self._buffers.items():
            array, blank = arrays[name], buffer.data
            require(array.dtype == blank.dtype, f"the type of {name}")
            require(array.ndim == blank.ndim and array.shape[1:] == blank.shape[1:], f"the shape of {name}")
            if array.size and array.dtype.kind == "f":
                sound = ~np.isinf(array) if name in self._with_gaps else np.isfinite(array)
                require(sound.all(), f"a number in {name}")
        for name, buffer in self._buffers.items():
            buffer.replace(arrays[name])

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
    """False for NaN."""
    values = np.asarray(values)
    return not values.size or bool(
        low <= np.minimum.reduce(values, None) and np.maximum.reduce(values, None) <= high
    )
