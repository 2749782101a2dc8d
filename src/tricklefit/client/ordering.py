"""The order in which a call's rows are sent, and the order of day and month in their dates."""

import logging
from functools import lru_cache
from typing import Any

from tricklefit.client.shapes import HeldRows, LazySpec
from tricklefit.errors import Invalid
from tricklefit.ingest.cutting import Body
from tricklefit.schema import CsvOptions, DateOrder, ModelSpec

SHUFFLED = "the order of the rows is tied to their labels, so they were shuffled; shuffle=False prevents that"
SORTED = "the rows were sent in order of the model's time; shuffle=False keeps their own order"

log = logging.getLogger("tricklefit")


def sending_order(
    data: HeldRows, shuffle: bool | None, spec: LazySpec, date_order: DateOrder | None
) -> tuple[Any, str | None]:
    """The rows' places, or None for their own order; and a remark if the caller did not ask for that."""
    if shuffle:
        from tricklefit.ingest.order import NEVER_SHUFFLED

        if spec().time:
            raise Invalid(NEVER_SHUFFLED).at(field="shuffle")
        return shuffled_rows(data.count), None
    if shuffle is None and needs_sort(data, spec):
        order = by_time(data.table, spec(), date_order)
        return order, None if order is None else SORTED
    if shuffle is None and needs_shuffle(data, spec):
        return shuffled_rows(data.count), SHUFFLED
    return None, None


def needs_sort(data: Body | HeldRows, spec: LazySpec) -> bool:
    return isinstance(data, HeldRows) and data.table is not None and data.count > 1 and bool(spec().time)


def needs_shuffle(data: Body | HeldRows, spec: LazySpec) -> bool:
    """Says so if it does. Only a frame or an array is taken for a whole table; a list may be the latest events."""
    if isinstance(data, Body) or data.labels is None:
        return False
    from tricklefit.ingest.order import SHUFFLED_RULES, is_tied, label_numbers

    if not is_tied(label_numbers(data.labels())) or spec().rule not in SHUFFLED_RULES or spec().time:
        return False
    if data.table is not None:
        from tricklefit.client.frames import has_time_order

        if has_time_order(data.table):
            return False
    _say_once(spec().name)
    return True


def day_order(data: Body | HeldRows, spec: LazySpec) -> DateOrder | None:
    """Of a whole frame, since one of its batches may not show it."""
    if isinstance(data, Body) or data.table is None:
        return None
    from tricklefit.ingest.tables.whole_table import day_order_of, open_date_places

    if not open_date_places(data.table):
        return None
    names = [name for name, kind in spec().feature_types.items() if kind == "datetime"]
    return day_order_of([data.table.select(open_date_places(data.table, names))])


def by_time(table: Any, spec: ModelSpec, date_order: DateOrder | None) -> Any:
    from tricklefit.ingest.columns import Columns
    from tricklefit.ingest.order import time_order
    from tricklefit.ingest.tables.faults import Faults
    from tricklefit.ingest.tables.whole_table import time_places, times_in

    columns = Columns(spec)
    times = table.select(time_places(table.column_names, table.schema.types, columns))
    return time_order(times_in(times, columns, CsvOptions(date_order=date_order), Faults(len(table))))


def shuffled_rows(count: int) -> Any:
    import numpy as np

    # This generator's numbers are promised never to change, so a repeated call gets the same order.
    return np.random.RandomState(0).permutation(count)


@lru_cache(1024)
def _say_once(name: str) -> None:
    log.warning("Model %r: %s", name, SHUFFLED)
