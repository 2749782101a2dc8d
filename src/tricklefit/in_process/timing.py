"""For a back-test: when each row of a table is predicted, and when its label comes."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from numbers import Real

import numpy as np

from tricklefit.batch import Floats
from tricklefit.errors import Invalid, shown
from tricklefit.schema import FeatureType

TimeReader = Callable[[str], tuple[Floats, FeatureType]]
"""A column's values, in seconds if they are datetimes, and its type."""


@dataclass(frozen=True)
class Timing:
    time: str | None
    delay: float | timedelta | None
    label_time: str | None

    def times(self, count: int, read: TimeReader) -> tuple[Floats, Floats]:
        """Those of the rows, and of their labels: NaN for a label that never comes."""
        if self.time is None:
            if self.label_time is not None or isinstance(self.delay, timedelta):
                raise Invalid("name the column of the rows' own times with time", field="time")
            times = np.arange(count, dtype=np.float64)
            return times, times + self._delay()
        times, kind = read(self.time)
        _refuse(np.isnan(times), "the row has no time", self.time)
        if self.label_time is None:
            return times, times + self._delay()
        if self.delay is not None:
            raise Invalid("give delay or label_time, not both", field="delay")
        arrivals, own_kind = read(self.label_time)
        if own_kind != kind:
            raise Invalid(f"expected a {kind} column, as {shown(self.time)} is").at(field=self.label_time)
        _refuse(arrivals < times, "the label comes before its row", self.label_time)
        return times, arrivals

    def _delay(self) -> float:
        delay = self.delay.total_seconds() if isinstance(self.delay, timedelta) else self.delay or 0
        if isinstance(delay, np.timedelta64) or not (isinstance(delay, Real) and 0 <= delay < np.inf):
            raise Invalid(
                f"expected a number or a timedelta, from 0 up; got {shown(self.delay)}", field="delay"
            )
        return float(delay)


def _refuse(faults: np.ndarray, detail: str, field: str) -> None:
    if faults.any():
        raise Invalid(detail).at(row=int(faults.argmax()), field=field)
