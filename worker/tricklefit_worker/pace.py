"""Cuts batches into slices by what a model's learning has been measured to cost."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from tricklefit.batch import Batch

Result = TypeVar("Result")

LOOP_SECONDS = 0.001
"""Work that takes longer leaves the event loop. A trip to a thread costs about a tenth of this."""
_SLICE_SECONDS = 0.02
_FIRST_BYTES = 512
# A slice is at most this many times the largest that was measured, and this long, in case rows turn dearer.
_GROWTH, _MOST_ROWS = 8, 16_384


class Pace:
    """Costs are in the thread's CPU time, which other threads and processes do not disturb."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._seconds_a_byte: float | None = None
        self._largest_bytes = _FIRST_BYTES
        self._slice_bytes = 0

    def slices(self, batch: Batch) -> Iterator[Batch]:
        """In order. Each is cut when it is asked for, by what those before it took."""
        parts = [batch]
        while parts:
            part = parts.pop()
            size = part.nbytes
            too_long = size > self._largest_bytes or size * (self._seconds_a_byte or 0) > _SLICE_SECONDS
            if len(part) > (1 if too_long else _MOST_ROWS):
                parts += reversed(part.split((len(part) + 1) // 2))
            else:
                self._slice_bytes = size
                yield part

    @property
    def is_light(self) -> bool:
        """Whether the latest slice may be learned on the event loop."""
        cost = self._seconds_a_byte
        return cost is not None and cost * self._slice_bytes < LOOP_SECONDS

    def measure(self, learn: Callable[[], Result]) -> Result:
        """`learn` learns the latest slice."""
        expected, started = self._seconds_a_byte, time.thread_time()
        result = learn()
        seconds, size = time.thread_time() - started, max(self._slice_bytes, 1)
        # A higher cost counts at once, and a lower one by steps.
        self._seconds_a_byte = max(seconds / size, (expected or 0) / 2)
        self._largest_bytes = max(self._largest_bytes, _GROWTH * size)
        return result
