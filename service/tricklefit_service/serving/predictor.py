"""Predictions from a cached model as replies, with the keeping of those that have ids."""

import asyncio
import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import orjson

from tricklefit import limits
from tricklefit.batch import Batch, Parsed
from tricklefit.core import predicting
from tricklefit.core.model import Model
from tricklefit.errors import Invalid, TooLarge
from tricklefit.ingest.json.by_row import check_id_count
from tricklefit.schema import PredictOptions
from tricklefit.store.grouping import Grouper
from tricklefit_service.http.messages import Call, Reply, SpooledReply
from tricklefit_service.http.spool import Spool
from tricklefit_service.lanes import Lane
from tricklefit_service.serving.batching import LARGEST_ROW, Row, read_together
from tricklefit_service.serving.cached_model import CachedModel

Fields = dict[str, Any]

_DEFAULT_OPTIONS = PredictOptions()
# Work is counted in multiplications. About a millisecond's worth is done on the event loop.
_QUICK_WORK = 1 << 20
_WORK_A_CHAR, _WORK_A_SCORE, _WORK_A_DETAIL, _WORK_AN_ID = 64, 16, 1 << 14, 1 << 10
_WORK_A_FORECAST = 1 << 12
# A model is busy if its requests come closer together than this.
_BUSY_SECONDS = 0.001
# A large batch is scored and written out in slices of about this many numbers.
_SLICE_NUMBERS, _NUMBERS_A_DETAIL = 1 << 15, 8


def is_quick(model: Model, parsed: Parsed, options: PredictOptions) -> bool:
    batch, rows = parsed.batch, len(parsed.batch)
    work_a_row = _WORK_A_SCORE + (_WORK_A_FORECAST if model.panel else 0)
    work = (batch.numbers.size + _WORK_A_CHAR * batch.chars.size + work_a_row * rows) * model.outputs
    if options.explain or options.top_k or options.interval:
        work += _WORK_A_DETAIL * rows
    return work + (_WORK_AN_ID * rows if parsed.ids else 0) < _QUICK_WORK


def bytes_a_row(cached: CachedModel, options: PredictOptions) -> int:
    """The memory to reserve for predicting a row. It errs high, so that slow predictions go to the heavy lane."""
    details = (options.top_k or 0) + options.explain * len(cached.columns.types)
    kept = len(cached.columns.types) if cached.plan.spec.late_labels else 0
    return 56 * (cached.model.outputs + kept + _NUMBERS_A_DETAIL * details)


async def reply_for(
    call: Call, cached: CachedModel, options: PredictOptions, parsed: Parsed, lane: Lane | None
) -> Reply:
    """Without a lane, the work is done on the event loop."""
    if lane is None or parsed.single:
        by_row, shared = await fields_for(cached, parsed, options, lane)
        return Reply(_only_row(by_row, shared) if parsed.single else by_row | shared)
    pending = cached.pending if parsed.ids else None
    lists, shared, records = await cached.read_in_thread(partial(_in_slices, call, parsed, options), lane)
    if pending and parsed.ids:
        shared["id_status"] = await cached.keep(pending, parsed.ids, records)
    return SpooledReply(lists, shared)


def _only_row(by_row: Fields, shared: Fields) -> Fields:
    return {name: values[0] for name, values in by_row.items()} | shared


class RowPredictor:
    """For requests of one row. A busy model's wait for others, to share a batch."""

    def __init__(self, lane: Lane) -> None:
        self._lane, self._used_at = lane, -math.inf

    async def predict(self, cached: CachedModel, row: Row) -> Fields | None:
        """None if the body must be read the ordinary way."""
        now, own_last, any_last = cached.used_at, cached.row_predicted_at, self._used_at
        cached.row_predicted_at = self._used_at = now
        if now - own_last <= _BUSY_SECONDS:
            batchers, has_id = cached.row_batchers, "id" in row
            if has_id not in batchers:
                batchers[has_id] = Grouper(partial(_predict_rows, cached, self._lane))
            return await batchers[has_id].submit(row, LARGEST_ROW)
        if now - any_last > _BUSY_SECONDS:
            return (await _predict_rows(cached, self._lane, [row]))[0]
        # Requests to other models then take each step along with this one, while its code is in the processor's cache.
        await asyncio.sleep(0)
        (fields,) = await _predict_rows(cached, self._lane, [row])
        await asyncio.sleep(0)
        return fields


async def _predict_rows(cached: CachedModel, lane: Lane, rows: list[Row]) -> Sequence[Fields | None]:
    if (parsed := read_together(rows, cached.columns, labelled=False)) is None:
        return [None] * len(rows)
    try:
        quick = is_quick(cached.model, parsed, _DEFAULT_OPTIONS)
        by_row, shared = await fields_for(cached, parsed, _DEFAULT_OPTIONS, None if quick else lane)
    except (Invalid, TooLarge):
        return [None] * len(rows)
    if len(rows) == 1:
        return [_only_row(by_row, shared)]
    columns = [values.tolist() if type(values) is np.ndarray else values for values in by_row.values()]
    return [dict(zip(by_row, row, strict=False), **shared) for row in zip(*columns, strict=True)]


async def fields_for(
    cached: CachedModel, parsed: Parsed, options: PredictOptions, lane: Lane | None
) -> tuple[Fields, Fields]:
    """The reply's fields that have an item for each row, and those that all rows share."""
    pending, predict = cached.pending if parsed.ids else None, partial(_all_at_once, parsed, options)
    by_row, shared, records = (
        await cached.read_in_thread(predict, lane) if lane else predict(cached.model, cached.replica.position)
    )
    if pending and parsed.ids:
        by_row["id_status"] = await cached.keep(pending, parsed.ids, records)
    return by_row, shared


def _all_at_once(
    parsed: Parsed, options: PredictOptions, model: Model, position: int
) -> tuple[Fields, Fields, list[bytes]]:
    by_row, records = _predict(model, parsed.batch, options, bool(parsed.ids))
    return by_row, predicting.shared_fields(model, position, parsed, options), records


def _in_slices(
    call: Call, parsed: Parsed, options: PredictOptions, model: Model, position: int
) -> tuple[dict[str, Spool], Fields, list[bytes]]:
    batch, top_k = parsed.batch, min(options.top_k or 0, len(model.classes))
    values = batch.numbers.size + batch.chars.size
    _check_size(parsed, model.outputs, top_k, values if options.explain else None)
    details = top_k + options.explain * (1 + values // max(len(batch), 1))
    rows = max(_SLICE_NUMBERS // (max(model.outputs, 1) + _NUMBERS_A_DETAIL * details), 1)
    lists: dict[str, Spool] = defaultdict(call.new_spool)
    records: list[bytes] = []
    for number, part in enumerate(batch.split(rows)):
        try:
            by_row, kept = _predict(model, part, options, bool(parsed.ids), number * rows)
        except Invalid as error:
            if "row" not in error.where:
                raise
            where = error.where | {"row": number * rows + error.where["row"]}
            raise Invalid(error.reason, code=error.code).at(**where) from None
        records += kept
        for name, items in by_row.items():
            text = orjson.dumps(items, option=orjson.OPT_SERIALIZE_NUMPY)
            lists[name].write(b"".join((b"," if number else b"", memoryview(text)[1:-1])))
    return lists, predicting.shared_fields(model, position, parsed, options), records


def _check_size(parsed: Parsed, outputs: int, top_k: int, explained: int | None) -> None:
    """The limits of a whole request, which the core cannot see in a slice."""
    rows = len(parsed.batch)
    check_id_count(len(parsed.ids or ()))
    kept = parsed.batch.nbytes + 8 * rows * outputs if parsed.ids else 0
    for what, count, most in (
        ("the number of bytes to keep for late labels", kept, limits.KEPT_BYTES_PER_REQUEST),
        ("rows times classes", rows * outputs, limits.REPLY_NUMBERS),
        ("rows times top_k", rows * top_k, limits.WEIGHTS_PAGE_NUMBERS),
        ("the number of rows to explain", 0 if explained is None else rows, limits.EXPLAINED_ROWS),
        ("the number of values to explain", explained or 0, limits.WEIGHTS_PAGE_NUMBERS),
    ):
        if count > most:
            raise TooLarge(f"{what} is at most {most}: send smaller batches")


def _predict(
    model: Model, batch: Batch, options: PredictOptions, keep: bool, first_row: int = 0
) -> tuple[Fields, list[bytes]]:
    predicted = predicting.predict(model, batch, options)
    return predicted.fields, predicting.kept_records(model, batch, predicted, first_row) if keep else []
