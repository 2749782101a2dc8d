"""Sends a body in parts when a proxy in front of the service refuses it whole."""

import io
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from typing import TypeVar

from tricklefit import media
from tricklefit.errors import Conflict, TooLarge
from tricklefit.ingest.cutting import Body, Rows
from tricklefit.ingest.places import Locate, rows_after
from tricklefit.limits import MIB

Result = TypeVar("Result")

PROXY_LIMIT = "proxy_body_limit"
# A conflict may only mean that an earlier run sent these rows in parts, through a proxy that took less.
_CONFLICTS = ("idempotency_key_reused", "file_changed")
# No proxy is expected to refuse so little, so a conflict at this size is a real one.
_SMALL_BYTES = 32 << 10


def refused_by_proxy(body: Body) -> TooLarge:
    size = len(body.content)
    return TooLarge(
        f"a proxy in front of the service refused a request of {size:,} bytes that cannot be cut smaller; "
        f"raise the proxy's limit (nginx: client_max_body_size {size // MIB + 1}m)",
        code=PROXY_LIMIT,
        bytes=size,
    )


@dataclass(frozen=True)
class Part:
    body: Body
    start: int
    """The place of its first row in the whole body."""
    is_last: bool
    locate: Locate
    """Moves a fault to its place in the whole body."""

    def key(self, whole_key: str) -> str:
        """The first part has the whole body's key. So whichever of the two was taken, the other cannot be."""
        return f"{whole_key}:part{self.start}" if self.start else whole_key


class Splitter:
    """Remembers the smallest body that was refused, so that later ones are split without a try."""

    def __init__(self) -> None:
        self._refused_bytes: float = math.inf

    def send(
        self, body: Body, attempt: Callable[[Part], Result], rows: Rows | None = None
    ) -> Iterator[Result]:
        """Attempts the body, or else its parts in order. `rows` are those of the body, if they are at hand.

        Parts begin at multiples of powers of two. Their places thus follow from the rows and the proxy's limit,
        not from what this process has been refused, nor from rows that come later. A repeat relies on that.
        """
        return self._deliver(Part(body, 0, True, rows_after(0)), None, _Whole(body, rows), attempt)

    def _deliver(
        self, part: Part, stop: int | None, whole: "_Whole", attempt: Callable[[Part], Result]
    ) -> Iterator[Result]:
        def count() -> int:
            return (stop or whole.opened[0].count) - part.start

        size = len(part.body.content)
        if size < self._refused_bytes or count() < 2:
            try:
                reply = attempt(part)
            except TooLarge as error:
                if error.code != PROXY_LIMIT or count() < 2:
                    raise
                self._refused_bytes = min(self._refused_bytes, size)
            except Conflict as error:
                if error.code not in _CONFLICTS or size <= _SMALL_BYTES or count() < 2:
                    raise
            else:
                yield reply
                return
        rows, locator = whole.opened
        middle = part.start + 2 ** ((count() - 1).bit_length() - 1)
        for start, end in (part.start, middle), (middle, part.start + count()):
            half = Part(rows.body(slice(start, end)), start, end == rows.count, locator(start))
            yield from self._deliver(half, end, whole, attempt)


@dataclass
class _Whole:
    """A body whose rows are looked for only once it has to be split."""

    body: Body
    rows: Rows | None

    @cached_property
    def opened(self) -> tuple[Rows, Callable[[int], Locate]]:
        return (self.rows, rows_after) if self.rows else _opened(self.body)


def uncut(body: Body) -> Rows:
    """The body as one row, which is never split."""
    return Rows(1, lambda _: body)


def _opened(body: Body) -> tuple[Rows, Callable[[int], Locate]]:
    """A body's rows, and how to place the faults of a part that starts at one."""
    if body.media_type == media.ARROW:
        import pyarrow as pa

        from tricklefit.ingest.arrow_writing import arrow_body

        try:
            table = pa.ipc.open_stream(body.content).read_all()
        except (pa.ArrowException, OSError):
            pass
        else:
            return Rows(len(table), lambda rows: arrow_body(table[rows], body.options)), rows_after
    if body.media_type == media.NDJSON:
        return _text_rows(body, b"", io.BytesIO(body.content).readlines(), bytes.isspace)
    # Any other CSV may have titles, totals or no header, which only the whole of it shows.
    if body.media_type == media.CSV and body.options.get("rows_only") and "separator" in body.options:
        from tricklefit.ingest.tables.csv_records import records_for

        records = records_for(body.options["separator"])
        header, *lines = records.split(body.content)
        return _text_rows(body, header, lines, records.is_blank)
    return uncut(body), rows_after


def _text_rows(
    body: Body, header: bytes, records: list[bytes], is_blank: Callable[[bytes], bool]
) -> tuple[Rows, Callable[[int], Locate]]:
    from tricklefit.ingest.tables.csv_records import count_lines

    # A blank record goes with the next one. At the end of a part, it would be taken for padding.
    bounds = [0, *(at for at, record in enumerate(records, 1) if not is_blank(record))]
    bounds[-1] = len(records)

    def part(rows: slice) -> Body:
        text = b"".join([header, *records[bounds[rows.start] : bounds[rows.stop]]])
        return Body(text, body.media_type, body.options)

    def locator(start: int) -> Locate:
        above = cache(lambda: count_lines(b"".join(records[: bounds[start]])))
        return lambda where: {"line": where["line"] + above()} if "line" in where else {}

    return Rows(len(bounds) - 1, part), locator
