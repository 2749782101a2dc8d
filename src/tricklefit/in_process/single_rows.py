"""A short cut for one row without options, which skips the making of a request.

Each function gives None for what it does not take, a bad row included. The usual way then gives the reply or error.
"""

from array import array
from math import hypot
from typing import Any

import numpy as np

from tricklefit.batch import Parsed
from tricklefit.client.json_writing import to_json
from tricklefit.errors import TricklefitError
from tricklefit.in_process import reading
from tricklefit.in_process.host import Host
from tricklefit.ingest.json.by_column import batch_of_one, plain_numbers
from tricklefit.ingest.json.by_row import RowCollector, load
from tricklefit.replies import Accepted, Prediction
from tricklefit.schema import PredictOptions

_NO_OPTIONS = PredictOptions()
_LARGEST_IN_JSON = 2.0**63


def learn(host: Host, x: Any, y: Any) -> Accepted | None:
    if host.paused:
        return None
    try:
        if _is_plain_label(y) and (numbers := _numbers(host, x)):
            if not _is_no_new_class(host, y):
                return None
            host.backlog.add_numbers(numbers, y)
        else:
            sample, finite = load(text := to_json({"x": x, "y": y}))
            if not _is_no_new_class(host, sample["y"]):
                return None
            host.backlog.add_row(sample, finite, len(text))
    except TricklefitError:
        return None
    host.count(1)
    return Accepted(accepted=1, position=host.tail)


def predict(host: Host, x: Any) -> Prediction | None:
    if numbers := _numbers(host, x):
        return reading.prediction(host, Parsed(batch_of_one(numbers, host.columns), True), _NO_OPTIONS)
    rows = RowCollector(host.columns, labelled=False)
    try:
        rows.add(*load(to_json({"x": x})))
    except TricklefitError:
        return None
    return reading.prediction(host, rows.parsed(single=True), _NO_OPTIONS)


def _numbers(host: Host, x: Any) -> "array[float] | None":
    """The row's values, if a trip through JSON would change none. One sum finds any NaN or infinity."""
    if type(x) is np.ndarray and x.dtype == np.float64 and len(x) == len(host.columns.types):
        x = x.tolist()
    numbers = plain_numbers(x, host.columns)
    return numbers if numbers and hypot(*numbers) < _LARGEST_IN_JSON else None


def _is_plain_label(y: Any) -> bool:
    """Whether a trip through JSON would not change it."""
    return type(y) is str or (type(y) in (int, float, bool) and abs(y) < _LARGEST_IN_JSON)


def _is_no_new_class(host: Host, label: Any) -> bool:
    """A new class takes the usual way, which counts it against the model's limit."""
    if not host.model.task.classes_grow:
        return True
    return _is_plain_label(label) and host.columns.key_of(label) in host.classes
