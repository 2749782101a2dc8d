"""From a table in any format to a batch for one model."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tricklefit import media
from tricklefit.batch import Batch, Floats, Parsed
from tricklefit.errors import Invalid, UnsupportedFormat, shown
from tricklefit.ingest.columns import Columns, Targets, prediction_id, sample_weight
from tricklefit.ingest.tables.amounts import Decimal, decimal_mark
from tricklefit.ingest.tables.arrow_stream import ArrowSource
from tricklefit.ingest.tables.binding import NUMBERED, bind, folded, is_headerless
from tricklefit.ingest.tables.cells import (
    FLOAT,
    STRING,
    Budget,
    map_distinct,
    plain,
    refuse_unreadable,
    rows_where,
)
from tricklefit.ingest.tables.csv_source import CsvSource
from tricklefit.ingest.tables.dates import DateColumn, clock_places, holds_dates, readings_of
from tricklefit.ingest.tables.faults import Faults
from tricklefit.ingest.tables.numbers import NumberReader
from tricklefit.ingest.tables.parquet import ParquetSource
from tricklefit.ingest.tables.strings import read_strings
from tricklefit.ingest.tables.unpacking.formats import PARQUET_MAGIC, unpack
from tricklefit.ingest.tables.wide_csv import read_wide_csv
from tricklefit.limits import SAMPLE_WEIGHT
from tricklefit.replies import TableLayout
from tricklefit.schema import CsvOptions, LabelledOptions, PredictOptions

MEDIA_TYPES = {media.CSV, media.TSV, media.ARROW, media.PARQUET, media.XLSX, media.GZIP, media.BINARY}

Source = CsvSource | ArrowSource | ParquetSource


@dataclass(slots=True)
class ParsedTable(Parsed):
    layout: TableLayout | None = None
    unlabelled: int = 0
    passed_over: int = 0


class _Roles(NamedTuple):
    """The names of the columns that are no features."""

    target: str | None
    weight: str | None
    id_column: str | None


def open_table(body: bytes, media_type: str, options: CsvOptions, expected: list[str]) -> Source:
    """`expected` holds column names that help to find the header. Under most media types, content tells the format."""
    if media_type == media.ARROW:
        return ArrowSource(body)
    if media_type == media.PARQUET:
        return ParquetSource(body)
    if media_type not in MEDIA_TYPES:
        raise UnsupportedFormat(f"expected a table, as one of {', '.join(sorted(MEDIA_TYPES))}")
    if media_type == media.TSV and not options.separator:
        options = options.model_copy(update={"separator": "\t"})
    unpacked = unpack(io.BytesIO(body), options, expected)
    if unpacked.format == "samples":
        raise UnsupportedFormat(f"the file holds samples, not a table; send it to a model as {media.NDJSON}")
    if unpacked.format == "columnar":
        body = unpacked.file.read()
        return ParquetSource(body) if body.startswith(PARQUET_MAGIC) else ArrowSource(body)
    return CsvSource(unpacked, expected)


def read_table(
    body: bytes,
    media_type: str,
    columns: Columns,
    options: LabelledOptions | PredictOptions,
    id_column: str | None = None,
) -> ParsedTable:
    """The rows, with the same bits that the functions in `columns` give for the same rows in JSON."""
    target = options.target if isinstance(options, LabelledOptions) else None
    weight = options.weight if isinstance(options, LabelledOptions) else None
    id_column = options.id if isinstance(options, PredictOptions) else id_column
    roles = _Roles(target, weight, id_column)

    source = open_table(body, media_type, options, [*columns.types, *_given(*roles)])
    absent = absent_inputs(source.names, columns, labelled=target is not None)
    places = _places(source.names, columns, absent, _given(*roles), target)
    taken = set(places.values())
    is_simple = not absent and weight is None and id_column is None
    if (
        is_simple
        and isinstance(source, CsvSource)
        and (batch := read_wide_csv(source, places, columns, target))
    ):
        parsed = ParsedTable(batch, absent_columns=absent)
    else:
        parsed, clocks = _read_columns(source, places, absent, roles, columns, options)
        taken |= clocks
    if isinstance(source, CsvSource):
        rows = len(parsed.batch) + len(parsed.left_out)
        parsed.layout, parsed.passed_over = source.layout, source.lines_passed_over(rows)
    parsed.ignored_columns = [name for place, name in enumerate(source.names) if name and place not in taken]
    return parsed


def _read_columns(
    source: Source,
    places: dict[str, int],
    absent: list[str],
    roles: _Roles,
    columns: Columns,
    options: LabelledOptions | PredictOptions,
) -> tuple[ParsedTable, set[int]]:
    """Also gives the places of the columns that turned out to hold a date's times of day."""
    target, weight, id_column = roles
    features = [name for name in columns.numbers if columns.types[name] == "number"]
    numeric = features + _given(weight, target if columns.regression else None)
    textual = [*columns.strings, *_given(id_column, None if columns.regression else target)]
    dated = [places[name] for name in columns.datetimes if name in places]
    clocks = clock_places(source.names, source.types, dated, places.get(target or ""))
    used = sorted({*places.values(), *clocks.values()})
    if isinstance(source, CsvSource):
        # The parser would take a weight that equals a marker for a missing one.
        as_text = textual + _given(weight if columns.missing_keys else None)
        as_numbers = _known(places, numeric) - _known(places, as_text)
        key = id_column if target is None else target
        table, faults = source.read_typed(
            used, as_numbers, None if key is None else places[key], columns.missing_keys
        )
    else:
        _refuse_unreadable(source, places, columns)
        table, faults = source.read(used)
    budget = Budget()
    budget.spend(8 * table.num_rows * (len(places) + len(absent)))
    in_table, kinds = {place: at for at, place in enumerate(used)}, table.schema.types
    # Features that are floats already stay in the table: a Python object for each would cost more than its numbers.
    ready = {
        name: at
        for name in features
        if name in places and kinds[at := in_table[places[name]]] == FLOAT and name not in (weight, id_column)
    }
    numeric = [name for name in numeric if name not in ready]
    cells = {name: table.column(in_table[place]) for name, place in places.items() if name not in ready}
    cells |= {name: pa.chunked_array([pa.nulls(table.num_rows)]) for name in absent}
    dates = [DateColumn(name, cells[name], columns.missing_keys, budget) for name in columns.datetimes]
    cells = {name: plain(cells[name], name, budget) for name in numeric + textual}
    joined = set()
    for column in dates:
        clock = clocks.get(places.get(column.name, -1))
        if clock is not None and column.join(source.names[clock], table.column(in_table[clock])):
            joined.add(clock)

    @cache
    def decimal() -> Decimal | None:
        if isinstance(source, CsvSource):
            return source.decimal
        return options.decimal or _decimal_of([cells[name] for name in numeric])

    reader = NumberReader({name: cells[name] for name in numeric}, columns, decimal, faults)
    # Labels come first, since a row without one is not at fault for its other cells.
    values = None if target is None else _pass_over_unlabelled(cells[target], target, reader, columns, faults)
    lengths, chars = read_strings(cells, table.num_rows, columns, faults)
    readings = readings_of(dates, options.date_order)
    seconds = {date.name: date.seconds(readings, faults) for date in dates}
    numbers = reader.features(table.num_rows, table.select(ready.values()), seconds)
    parsed = ParsedTable(Batch(numbers, lengths, chars, values, layout=columns.layout), absent_columns=absent)
    if id_column is not None:
        ids, codes = map_distinct(cells[id_column], prediction_id, "", faults.reporter(id_column))
        parsed.ids = [ids[code] for code in codes[faults.good_rows()].tolist()]
    if weight is not None:
        parsed.batch.weights = _weights(reader.column(weight, markers=False), weight, faults)
    if target is not None and not columns.regression:
        _read_classes(parsed.batch, cells[target], target, columns, faults)

    _leave_out_bad_rows(parsed, faults, options)
    return parsed, joined


def _known(places: dict[str, int], names: list[str]) -> set[int]:
    return {places[name] for name in names if name in places}


def _refuse_unreadable(source: ArrowSource | ParquetSource, places: dict[str, int], columns: Columns) -> None:
    """Arrow's own types for dates are taken only for a datetime feature."""
    typed = {name for name in columns.datetimes if name in places and holds_dates(source.types[places[name]])}
    refuse_unreadable(source.names, source.types, [at for name, at in places.items() if name not in typed])


def _leave_out_bad_rows(
    parsed: ParsedTable, faults: Faults, options: LabelledOptions | PredictOptions
) -> None:
    if faults.count and (not isinstance(options, LabelledOptions) or options.on_error == "refuse"):
        raise faults.refusal()
    if faults.count or faults.unlabelled:
        parsed.batch = parsed.batch.take(faults.good_rows())
        parsed.rejected, parsed.unlabelled = faults.count, faults.unlabelled
        parsed.left_out = faults.bad_rows()
        parsed.errors = faults.first() if faults.count else []


def absent_inputs(header: Sequence[str], columns: Columns, *, labelled: bool = False) -> list[str]:
    """The features that a table may lack, and does. They count as missing.

    Those are the ones added since the model was made or, in a table to forecast, all but `time` and `per` at once.
    """
    forecasts = columns.time is not None and not labelled
    if not (forecasts or columns.optional):
        return []
    names = set(map(folded, header))
    others = [name for name in columns.types if name not in (columns.time, columns.per)]
    is_bare = len(header) == len(columns.types) and is_headerless(header)
    if forecasts and not is_bare and names.isdisjoint(map(folded, others)):
        return others
    return [name for name in others if name in columns.optional and folded(name) not in names]


def _places(
    header: list[str], columns: Columns, absent: list[str], others: list[str], target: str | None
) -> dict[str, int]:
    lacking = set(absent)
    features = [name for name in columns.types if name not in lacking]
    is_bare = not others and len(header) == len(features) and is_headerless(header)
    if is_bare and all(map(NUMBERED.fullmatch, features)):
        # The rows of a file without a header, less the label and whatever else the model does not use.
        return {
            name: place for place, name in enumerate(sorted(features, key=lambda name: (len(name), name)))
        }
    places = bind(header, [*features, *others], target, columns.types)
    if target is not None and places[target] in map(places.get, features):
        raise Invalid(f"the column {shown(target)} is both a feature and the target", field=target)
    return places


def _decimal_of(columns: list[pa.ChunkedArray]) -> Decimal | None:
    chunks = [chunk for cells in columns if cells.type == STRING for chunk in cells.chunks]
    cells = pa.chunked_array(chunks, STRING).drop_null().combine_chunks()
    joined = pc.binary_join(pa.ListArray.from_arrays([0, len(cells)], cells), "\n")
    return decimal_mark(joined[0].as_buffer().to_pybytes(), "\t")


def _given(*names: str | None) -> list[str]:
    return [name for name in names if name is not None]


def _weights(values: Floats, name: str, faults: Faults) -> Floats:
    weights = np.where(np.isnan(values), 1.0, values)
    wrong = np.flatnonzero((weights < 0) | (weights > SAMPLE_WEIGHT))
    faults.add(wrong, name, lambda row: sample_weight(float(weights[row])))
    return weights


def _pass_over_unlabelled(
    cells: pa.ChunkedArray, name: str, reader: NumberReader, columns: Columns, faults: Faults
) -> Floats | None:
    """Gives the labels if they are numbers, since only reading them tells which are markers."""
    if columns.regression:
        values = reader.column(name, markers=True)
        faults.pass_over(np.flatnonzero(np.isnan(values)))
        return values
    if pa.types.is_integer(cells.type) and not cells.null_count and not columns.missing_keys:
        return None
    labels = cells.unique()
    absent = labels.filter(pa.array(map(columns.is_no_label, labels.to_pylist()), pa.bool_()))
    if len(absent):
        faults.pass_over(rows_where(pc.is_in(cells, absent)))
    return None


def _read_classes(batch: Batch, cells: pa.ChunkedArray, name: str, columns: Columns, faults: Faults) -> None:
    targets = Targets(columns)
    # A row that is left out for another reason must not bring a class of its own.
    rows = faults.good_rows() if faults.count or faults.unlabelled else None
    report = faults.reporter(name, rows)
    codes, places = map_distinct(cells if rows is None else cells.take(rows), targets.code, 0.0, report)
    batch.targets = np.zeros(len(batch))
    batch.targets[slice(None) if rows is None else rows] = np.array(codes, np.float64)[places]
    batch.labels = targets.labels
