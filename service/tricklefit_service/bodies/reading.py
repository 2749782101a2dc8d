"""Picks the reader for a body."""

import asyncio
from typing import Any

from tricklefit.batch import Parsed
from tricklefit.columns import Columns
from tricklefit.errors import UnsupportedFormat, shown
from tricklefit.schema import LabelledOptions, PredictOptions
from tricklefit.tables import MEDIA_TYPES, read_table
from tricklefit_service.bodies.json_matrix import read_matrix
from tricklefit_service.bodies.json_rows import RowCollector, read_json, read_ndjson
from tricklefit_service.calls import JSON, NDJSON

_SMALLEST_MATRIX_BYTES = 512
# Above these sizes a body is read in a thread, so that other requests are not kept waiting.
_QUICK_MATRIX_BYTES, _QUICK_BYTES = 512 << 10, 32 << 10


async def read_rows(
    body: bytes, media_type: str, columns: Columns, options: LabelledOptions | PredictOptions
) -> Parsed:
    if media_type != JSON and media_type != NDJSON:
        if media_type not in MEDIA_TYPES:
            known = ", ".join([JSON, NDJSON, *sorted(MEDIA_TYPES)])
            raise UnsupportedFormat(f"cannot read {shown(media_type)}; Content-Type is one of {known}")
        return await asyncio.to_thread(read_table, body, media_type, columns, options)

    labelled = type(options) is not PredictOptions
    if (
        len(body) >= _SMALLEST_MATRIX_BYTES
        and media_type == JSON
        and not columns.strings
        and b"[" in body[:64]
    ):
        if len(body) > _QUICK_MATRIX_BYTES:
            batch = await asyncio.to_thread(read_matrix, body, columns, labelled=labelled)
        else:
            batch = read_matrix(body, columns, labelled=labelled)
        if batch is not None:
            return Parsed(batch)
    rows = RowCollector(columns, labelled=labelled, skip=labelled and options.on_error == "skip")  # type: ignore[union-attr]
    read = read_json if media_type == JSON else read_ndjson
    return read(body, rows) if len(body) <= _QUICK_BYTES else await asyncio.to_thread(read, body, rows)


def body_notes(parsed: Parsed) -> dict[str, Any]:
    """The fields of `BodyNotes` that apply."""
    notes: dict[str, Any] = {}
    if parsed.ignored_columns:
        notes["ignored_columns"] = parsed.ignored_columns
    if parsed.rejected:
        notes["rejected"] = parsed.rejected
        notes["errors"] = [
            {"code": error.code, "detail": error.detail, **error.where} for error in parsed.errors
        ]
    return notes
