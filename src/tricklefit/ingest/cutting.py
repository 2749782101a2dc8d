"""Data cut into pieces that each fit in one request."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from tricklefit import media
from tricklefit.ingest.places import Locate
from tricklefit.limits import MIB

BATCH_BYTES = 8 * MIB
VALUE_BYTES = 8
"""What a value takes once the service has decoded it, though Arrow sends a boolean in one bit."""
_ROWS_MEASURED = 64


@dataclass(frozen=True)
class Body:
    """Bytes in one of the service's formats, sent as they are in one request."""

    content: bytes = field(repr=False)
    media_type: str = media.JSON
    options: Mapping[str, Any] = field(default_factory=dict)
    """Query options that say how to read them, such as `separator`."""


@dataclass(frozen=True)
class Piece:
    """One request's share of a file."""

    body: Body
    done: float
    """The share of the file that is read with this piece."""
    locate: Locate


def cut(
    whole: range, step: int, make: Callable[[range], tuple[range, Body]], load: Callable[[range, Body], float]
) -> Iterator[tuple[range, Body]]:
    """Walks through rows, or the bytes of a text, `step` at a time. Gives one piece at least.

    `make` may move the end of a span, to keep a row whole. A piece whose `load` is above 1 is too large for a
    request, and is made again from a shorter span. Equal data is cut in the same places.
    """
    start, planned = whole.start, step
    while True:
        span, body = make(range(start, min(whole.stop, start + step)))
        if (share := load(span, body)) > 1 and step > 1:
            # With room to spare, so that later pieces seldom need a second try.
            step = max(1, int(0.9 * min(step, len(span)) / share))
            continue
        yield span, body
        if (start := span.stop) >= whole.stop:
            return
        if share < 0.25:
            step = min(2 * step, planned)


@dataclass(frozen=True)
class Rows:
    """Data of which any stretch of rows can be made into a body."""

    count: int
    body: Callable[[slice], Body]
    width: int = 0
    """The values in a row, where that is known."""

    def __getitem__(self, rows: range) -> "Rows":
        def body(part: slice) -> Body:
            within = rows[part]
            return self.body(slice(within.start, within.stop))

        return Rows(len(rows), body, self.width)

    def batches(self, size: int, most_rows: int | None = None) -> Iterator[tuple[range, Body]]:
        """Bodies of about `size` bytes, each with its rows."""
        parts = 1
        if self.count > _ROWS_MEASURED:
            measured = len(self.body(slice(_ROWS_MEASURED)).content) - len(self.body(slice(0)).content)
            row_bytes = max(measured / _ROWS_MEASURED, VALUE_BYTES * self.width)
            parts = max(1, round(self.count * row_bytes / size))
        step = max(1, -(-self.count // parts))
        return cut(
            range(self.count),
            min(step, most_rows or step),
            lambda rows: (rows, self.body(slice(rows.start, rows.stop))),
            lambda _, body: len(body.content) / (2 * size),
        )
