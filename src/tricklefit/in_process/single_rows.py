"""A short cut for one row without options, which skips the making of a request.

Each function gives None for what it does not take, a bad row included. The usual way then gives the reply or error.
"""

from math import hypot
from typing import Any

from tricklefit.client.json_writing import to_json
from tricklefit.errors import TricklefitError
from tricklefit.in_process import reading
from tricklefit.in_process.host import Host
from tricklefit.ingest.json.by_row import RowCollector, load
from tricklefit.replies import Accepted, Prediction
from tricklefit.schema import PredictOptions

_NO_OPTIONS = PredictOptions()
_LARGEST_IN_JSON = 2.0**63


def learn(host: Host, x: Any, y: Any) -> Accepted | None:
    if host.paused:
        return None
    try:
        if type(y) in (str, int, float, bool) and _are_plain_numbers(host, x, 0 if type(y) is str else y):
            sample, finite, size = {"x": x, "y": y}, True, 0
        else:
            text = to_json({"x": x, "y": y})
            (sample, finite), size = load(text), len(text)
        # A new class must be counted against the model's limit.
        if host.model.task.classes_grow:
            label = sample["y"]
            if not (
                finite and isinstance(label, str | int | float) and host.columns.key_of(label) in host.classes
            ):
                return None
        host.backlog.add_row(sample, finite, size)
    except TricklefitError:
        return None
    host.count(1)
    return Accepted(accepted=1, position=host.tail)


def predict(host: Host, x: Any) -> Prediction | None:
    rows = RowCollector(host.columns, labelled=False)
    try:
        rows.add(*({"x": x}, True) if _are_plain_numbers(host, x) else load(to_json({"x": x})))
    except TricklefitError:
        return None
    return reading.prediction(host, rows.parsed(single=True), _NO_OPTIONS)


def _are_plain_numbers(host: Host, x: Any, label: Any = 0) -> bool:
    """Whether a trip through JSON would change nothing. One sum finds any NaN, infinity or other type."""
    if type(x) is dict and x.keys() <= host.columns.types.keys():
        x = x.values()
    elif type(x) is not list:
        return False
    try:
        return not host.columns.strings and hypot(label, *x) < _LARGEST_IN_JSON
    except (TypeError, ValueError, OverflowError):
        return False
