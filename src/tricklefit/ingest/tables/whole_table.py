"""What only the holder of a whole table can tell, since the service sees one piece at a time."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from tricklefit.batch import Floats
from tricklefit.ingest.columns import Columns
from tricklefit.ingest.dates.day_order import DayOrder
from tricklefit.ingest.tables.binding import bind, folded
from tricklefit.ingest.tables.cells import Budget, is_readable, plain, refuse_unreadable
from tricklefit.ingest.tables.dates import DateColumn, clock_places, holds_dates, readings_of
from tricklefit.ingest.tables.faults import Faults
from tricklefit.ingest.tables.numbers import NumberReader
from tricklefit.schema import CsvOptions, DateOrder

_OPEN_DATE = re.compile(r"\D*\d\d?([-/.]) ?\d\d?\1 ?\d\d(\d\d)?(\D.*)?")
_CELLS_SAMPLED = 8


def open_date_places(table: pa.Table, names: Iterable[str] | None = None) -> list[int]:
    """The columns that seem to hold dates such as 03/05/2024. Of named ones, also those that are empty so far."""
    wanted, places = None if names is None else set(map(folded, names)), []
    for place, (name, cells) in enumerate(zip(table.column_names, table.columns, strict=True)):
        is_text = is_readable(cells.type) and not pa.types.is_primitive(cells.type)
        if is_text and (wanted is None or folded(name) in wanted):
            sampled = [str(cell) for cell in cells[:_CELLS_SAMPLED].to_pylist() if cell]
            if any(map(_OPEN_DATE.fullmatch, sampled)) or not (wanted is None or sampled):
                places.append(place)
    return places


def day_order_of(parts: Iterable[pa.Table]) -> DateOrder | None:
    """`parts` hold only dates, and are drawn until one shows the order."""
    found = DayOrder()
    for part in parts:
        for name, cells in zip(part.column_names, part.columns, strict=True):
            found.add(DateColumn(name, cells).fields)
        if found.is_shown:
            break
    return found.order


def time_places(names: Sequence[str], types: Sequence[pa.DataType], columns: Columns) -> list[int]:
    """The column of the model's `time`, and perhaps one with its times of day."""
    time = columns.time or ""
    place = bind(names, [time], features=[time])[time]
    is_date = time in columns.datetimes
    if not (is_date and holds_dates(types[place])):
        refuse_unreadable(names, types, [place])
    return [place, *clock_places(names, types, [place] if is_date else []).values()]


def times_in(table: pa.Table, columns: Columns, options: CsvOptions, faults: Faults) -> Floats:
    """`table` has the columns of `time_places`. NaN where the time is missing or at fault."""
    name, cells = table.column_names[0], table.column(0)
    if columns.time not in columns.datetimes:
        reader = NumberReader({name: plain(cells, name, Budget())}, columns, lambda: options.decimal, faults)
        return reader.column(name, markers=True)
    dates = DateColumn(name, cells, columns.missing_keys)
    if table.num_columns > 1:
        dates.join(table.column_names[1], table.column(1))
    times = dates.seconds(readings_of([dates], options.date_order), faults)
    times[faults.bad_rows()] = np.nan
    return times
