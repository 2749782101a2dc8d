"""Notices that rows come in the order of an input, as those of a sorted table do, or those with a date.

The blend is fitted to the rows that come next, so it favours learners that follow the latest ones. For a row from
well before those, the trees may be far better: they alone weigh all remembered rows alike.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.features.memory import RowMemory
from tricklefit.core.state import State, require

# A row is earlier if SIGN · its value in COLUMN is below LIMIT. SIGN is 0 while no input is in order.
COLUMN, SIGN, LIMIT = range(3)

# So many rows are looked at, at even steps. The last of them count as the latest.
_PROBES, _LATEST_PROBES = 64, 2
# With fewer that are earlier, a rare value could pass for an order.
_FEWEST_EARLIER = 6
_FEWEST_ROWS = 4 * _PROBES
_TESTED_ROWS = 256


class InputOrder:
    def __init__(self, state: State, numbers: int) -> None:
        """It looks at so many of the first dense features."""
        self._numbers = numbers
        self._facts = state.add("order.facts", np.zeros(LIMIT + 1))

    def earlier_rows(self, raw: Floats) -> NDArray[np.bool] | None:
        """None if there are none."""
        column, sign, limit = self._facts.data.tolist()
        if sign and (earlier := sign * raw[:, int(column)] < limit).any():
            return np.asarray(earlier)
        return None

    def forget(self) -> None:
        self._facts.data[:] = 0

    def review(self, memory: RowMemory, is_forgotten: Callable[[NDArray[np.intp]], bool]) -> None:
        """An order counts only if the blend has forgotten its earlier rows. The test gets some of their places."""
        self.forget()
        if len(memory) < _FEWEST_ROWS:
            return
        probes = memory.raw[np.arange(1, _PROBES + 1) * len(memory) // _PROBES - 1, : self._numbers]
        signed = np.hstack([probes, -probes])
        highest = np.fmax.accumulate(signed)
        limits = highest[-_LATEST_PROBES - 1]
        earlier = (signed < limits).sum(axis=0) * ~(signed < highest).any(axis=0)
        if earlier[best := int(earlier.argmax())] < _FEWEST_EARLIER:
            return
        column, sign = best % self._numbers, 1 if best < self._numbers else -1
        places = np.flatnonzero(sign * memory.raw[:, column] < limits[best])
        if is_forgotten(places[:: len(places) // _TESTED_ROWS + 1]):
            self._facts.data[:] = column, sign, limits[best]

    def check(self) -> None:
        facts = self._facts.used
        require(
            len(facts) == LIMIT + 1 and facts[COLUMN] in range(self._numbers), "the input that is in order"
        )
