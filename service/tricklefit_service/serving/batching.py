"""Small requests that arrive together are handled as one batch: neither learning nor predicting depends on batching.

One-row bodies are also read together. That is only a short cut: if one is at fault, nothing is done for any, and
each is read alone to get its own answer.
"""

import asyncio
from collections import defaultdict
from functools import partial
from typing import Any

import orjson

from tricklefit.batch import Parsed
from tricklefit.errors import Invalid
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.ingest.json.by_column import read_samples
from tricklefit.store.grouping import Grouper
from tricklefit.store.queue import Queue, Receipt, Write, append_to_each
from tricklefit.store.scripts import group_of

Row = dict[str, Any]

# Rows that come together are read on the event loop.
LARGEST_ROW, _MOST_FEATURES = 4096, 1024


def plain_row(body: bytes, columns: Columns) -> Row | None:
    """The JSON body as an object, if it may well be one row with no more than a label or an id."""
    if len(columns.types) > _MOST_FEATURES or b"[[" in body:
        return None
    try:
        sample = orjson.loads(body)
    except orjson.JSONDecodeError:
        return None
    return sample if type(sample) is dict and len(sample) <= 2 else None


def read_together(rows: list[Row], columns: Columns, *, labelled: bool) -> Parsed | None:
    return read_samples(rows, columns, Targets(columns) if labelled else None)


class Appender:
    """Queues small writes, and rows that are still to be read. All that come together share one call to Redis."""

    def __init__(self) -> None:
        self._groups: defaultdict[int, Grouper[tuple[Queue, Row | Write], Receipt | None]] = defaultdict(
            partial(Grouper, _append_together)
        )

    def submit(self, queue: Queue, item: Row | Write, size: int) -> asyncio.Future[Receipt | None]:
        """None if it was not queued, and must be tried alone."""
        return self._groups[group_of(queue.connection, queue.ref)].submit((queue, item), size)


async def _append_together(items: list[tuple[Queue, Row | Write]]) -> list[Receipt | Exception | None]:
    places_by_queue: dict[Queue, list[int]] = {}
    for place, (queue, _) in enumerate(items):
        places_by_queue.setdefault(queue, []).append(place)
    lots, places_by_lot = [], []
    for queue, places in places_by_queue.items():
        writes, write_places, rows, row_places = [], [], [], []
        for place in places:
            if isinstance(item := items[place][1], Write):
                writes.append(item)
                write_places.append(place)
            else:
                rows.append(item)
                row_places.append(place)
        # A model's rows are one more write, which comes last.
        if rows and (parsed := read_together(rows, queue.columns, labelled=True)):
            writes.append(Write(parsed.batch))
        if writes:
            lots.append((queue, writes))
            places_by_lot.append((write_places, row_places))

    answers: list[Receipt | Exception | None] = [None] * len(items)
    for (write_places, row_places), results in zip(
        places_by_lot, await append_to_each(lots) if lots else (), strict=True
    ):
        for number, place in enumerate(write_places):
            answers[place] = results.get(number)
        of_rows = results.get(len(write_places))
        for later_rows, place in enumerate(reversed(row_places)):
            if isinstance(of_rows, Receipt):
                answers[place] = Receipt(of_rows.position - later_rows, of_rows.halted)
            elif not isinstance(of_rows, Invalid):
                answers[place] = of_rows
    return answers
