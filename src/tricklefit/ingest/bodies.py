"""Rows from a body in any format. Nothing here needs a service, an event loop or a thread."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tricklefit.batch import NO_CHARS, Batch, Parsed
from tricklefit.errors import Invalid, UnsupportedFormat, shown
from tricklefit.ingest.columns import Columns, Targets
from tricklefit.ingest.json.by_row import RowCollector
from tricklefit.ingest.json.documents import read_json, read_ndjson
from tricklefit.ingest.json.matrices import read_matrix
from tricklefit.ingest.order import NEVER_SHUFFLED, looks_sorted, time_order
from tricklefit.ingest.tables import MEDIA_TYPES, ParsedTable, read_table
from tricklefit.media import JSON, NDJSON
from tricklefit.schema import LabelledOptions, PredictOptions, SamplesOptions

RowOptions = LabelledOptions | PredictOptions

# What can be read in about a millisecond: any JSON, and a matrix of numbers.
QUICK_BYTES, QUICK_MATRIX_BYTES = 32 << 10, 512 << 10
_SMALLEST_MATRIX_BYTES = 512
# The parser lets no other thread run, so a larger matrix is read in pieces, which takes a fifth longer.
_LARGEST_MATRIX_BYTES = 2 << 20
_SHUFFLE_SEED = 0
_LOOKS_SORTED = (
    "the rows look sorted or grouped by their labels, so the model will know mostly the last of them; "
    "unless that is their order in time, send such a table with ?shuffle=true"
)


def check_format(media_type: str, options: RowOptions) -> None:
    """All that can be refused without the body."""
    if media_type in (JSON, NDJSON):
        option = "id" if type(options) is PredictOptions else "weight"
        if getattr(options, option) not in (None, option):
            detail = f'this names the column of a table; in JSON, use the field "{option}"'
            raise Invalid(detail).at(field=option)
    elif media_type not in MEDIA_TYPES:
        known = ", ".join([JSON, NDJSON, *sorted(MEDIA_TYPES)])
        raise UnsupportedFormat(f"cannot read {shown(media_type)}; Content-Type is one of {known}")


def read_rows(body: bytes, media_type: str, columns: Columns, options: RowOptions) -> Parsed:
    """With labels if the options are `LabelledOptions`."""
    check_format(media_type, options)
    if media_type in MEDIA_TYPES:
        parsed: Parsed = read_table(body, media_type, columns, options)
    else:
        parsed = _read_matrix(body, media_type, columns, options) or _read_json(
            body, media_type, columns, options
        )
    return _in_order(parsed, columns, options)


def read_if_quick(body: bytes, media_type: str, columns: Columns, options: RowOptions) -> Parsed | None:
    """The same as `read_rows`, or None if that might take much more than a millisecond."""
    if media_type not in MEDIA_TYPES and is_quick(body, columns):
        return read_rows(body, media_type, columns, options)
    check_format(media_type, options)
    parsed = _read_matrix(body, media_type, columns, options) if len(body) <= QUICK_MATRIX_BYTES else None
    return parsed and _in_order(parsed, columns, options)


def is_quick(body: bytes, columns: Columns) -> bool:
    """A row given by name may leave out features, so its two bytes can stand for any number of cells."""
    return len(body) <= QUICK_BYTES and body.count(b"{") * len(columns.types) <= QUICK_BYTES


def _read_matrix(body: bytes, media_type: str, columns: Columns, options: RowOptions) -> Parsed | None:
    if (
        media_type == JSON
        and _SMALLEST_MATRIX_BYTES <= len(body) <= _LARGEST_MATRIX_BYTES
        and body[0] == ord("{")
    ):
        batch = read_matrix(body, columns, None if type(options) is PredictOptions else Targets(columns))
        return Parsed(batch) if batch else None
    return None


def _read_json(body: bytes, media_type: str, columns: Columns, options: RowOptions) -> Parsed:
    labelled = isinstance(options, LabelledOptions)
    skip = isinstance(options, LabelledOptions) and options.on_error == "skip"
    read = read_json if media_type == JSON else read_ndjson
    return read(body, RowCollector(columns, labelled=labelled, skip=skip))


def _in_order(parsed: Parsed, columns: Columns, options: RowOptions) -> Parsed:
    if not isinstance(options, SamplesOptions):
        return parsed
    batch = parsed.batch
    if columns.time is not None:
        if options.shuffle:
            raise Invalid(NEVER_SHUFFLED).at(field="shuffle")
        if options.sort and (order := time_order(batch.numbers[:, columns.places[columns.time]])) is not None:
            parsed.batch = _reordered(batch, order)
    elif options.sort:
        raise Invalid("the model has no time to sort the rows by").at(field="sort")
    elif options.shuffle:
        parsed.batch = _reordered(batch, np.random.default_rng(_SHUFFLE_SEED).permutation(len(batch)))
    else:
        parsed.looks_sorted = looks_sorted(batch)
    return parsed


def _reordered(batch: Batch, order: NDArray[np.intp]) -> Batch:
    moved = replace(batch, chars=NO_CHARS).take(order)
    if batch.chars.size:
        # Arrow moves the text without a Python object for each row.
        ends = np.concatenate(([0], np.cumsum(batch.lengths.sum(axis=1))))
        buffers = [None, pa.py_buffer(ends), pa.py_buffer(batch.chars)]
        rows = pa.Array.from_buffers(pa.large_binary(), len(batch), buffers).take(order)
        moved.chars = np.frombuffer(rows.buffers()[2], np.uint8, batch.chars.size)
    return moved


def body_notes(parsed: Parsed) -> dict[str, Any]:
    """The fields of `BodyNotes` that apply."""
    notes: dict[str, Any] = {}
    if isinstance(parsed, ParsedTable):
        layout = parsed.layout and parsed.layout.model_dump(exclude_none=True)
        found = {"layout": layout, "unlabelled": parsed.unlabelled, "passed_over": parsed.passed_over}
        notes |= {name: value for name, value in found.items() if value}
    if parsed.ignored_columns:
        notes["ignored_columns"] = parsed.ignored_columns
    if parsed.looks_sorted:
        notes["order"] = _LOOKS_SORTED
    if parsed.rejected:
        notes["rejected"] = parsed.rejected
        notes["errors"] = [
            {"code": error.code, "detail": error.detail, **error.where} for error in parsed.errors
        ]
    return notes
