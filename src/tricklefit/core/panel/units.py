"""Each key's unit: a factor and an offset between its labels and those that the model learns.

When a key's labels step to another level or scale, as from kW to W or after a shop has moved, only its unit changes.
So its seasons, its slopes and what it shares with other keys all still hold, and no other key is disturbed.
"""

from typing import NamedTuple

import numpy as np

from tricklefit.batch import Floats
from tricklefit.core.jit.compiled import Indices
from tricklefit.core.panel import trials
from tricklefit.core.panel.history import LARGEST
from tricklefit.core.panel.horizons import Asked
from tricklefit.core.panel.keys import Keys
from tricklefit.core.panel.trials import (
    ERROR,
    FACTOR,
    NEGATIVE,
    OFFSET,
    PLACE,
    ROWS,
    TAKEN,
    WIDEST_FACTOR,
    Watch,
)
from tricklefit.core.state import State, require, within

_SURVEYED_KEYS = 63
_UNIT_WIDTH = trials.LABEL_SQUARES + 1


class Conversion(NamedTuple):
    """For each row: its value as users see it = factor · its value in the model + offset."""

    factors: Floats
    offsets: Floats

    def forward(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return values * self.factors + self.offsets

    def back(self, values: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(np.nan_to_num((values - self.offsets) / self.factors))


class Converted(NamedTuple):
    labels: Floats
    """In the model's unit."""
    before_row: Conversion
    before_round: Conversion


class Units:
    def __init__(self, state: State, keys: Keys, *, clock: bool) -> None:
        self._keys, self._clock = keys, clock
        self._table = keys.add_table("units.keys", PLACE + 1, beside=_UNIT_WIDTH)
        self._units = state.add("units.units", np.zeros((0, _UNIT_WIDTH)), "mark")
        self._facts = state.add("units.facts", np.array([1.0, 0.0, 0.0, 0.0]))

    @property
    def usual_factor(self) -> float:
        return float(np.median(self._surveyed().factors)) if self._units.size else 1.0

    @property
    def has_been_negative(self) -> bool:
        return bool(self._facts.data[NEGATIVE])

    def of(self, keys: Indices) -> Conversion:
        out = np.empty((OFFSET + 1, len(keys)))
        trials.find_units(self._watch(), keys, out)
        return Conversion(*out)

    def learn(
        self, asked: Asked, this_round: int, oddness: Floats, guesses: Floats, labels: Floats
    ) -> Converted:
        """`guesses` are predictions in the model's unit, from the start of the round. See `Scaler.oddness`."""
        out = np.empty((trials.TAUGHT + 1, len(labels)))
        self._units.reserve(self._units.size + len(labels))
        trials.watch_rows(self._watch(this_round), asked.keys, asked.times, oddness, guesses, labels, out)
        self._units.size = int(self._facts.data[TAKEN])
        return Converted(out[trials.TAUGHT], Conversion(*out[:2]), Conversion(*out[2:4]))

    def end_round(self) -> None:
        """New keys start in the unit of a typical one."""
        if self._units.size:
            factors, offsets = self._surveyed()
            typical = np.lexsort((offsets, factors))[len(factors) // 2]
            self._facts.data[:TAKEN] = factors[typical], offsets[typical]

    def tidy(self, this_round: int) -> None:
        """Frees the rows of keys that are gone, or in the model's unit with no trial, once they are many."""
        table, units = self._table.used, self._units.used
        keys = table[:, PLACE].nonzero()[0]
        own = units[table[keys, PLACE].astype(np.intp) - 1]
        plain = (own[:, [FACTOR, OFFSET, ROWS, trials.RETURNED]] == [1, 0, 0, 0]).all(axis=1)
        needed = ~plain | (own[:, trials.ROUND] == this_round)
        if len(keys) < len(units) or 2 * needed.sum() < len(units):
            table[keys, PLACE] = needed * needed.cumsum()
            self._table.mark_rows(keys)
            self._units.replace(own[needed])
            self._facts.data[TAKEN] = self._units.size

    def _surveyed(self) -> Conversion:
        return self.of(self._keys.latest(_SURVEYED_KEYS))

    def _watch(self, this_round: int = 0) -> Watch:
        table, units = self._table, self._units
        return Watch(
            table.data, table.marks, units.data, units.marks, self._facts.data, self._clock, this_round
        )

    def check(self) -> None:
        table, units, facts = self._table.used, self._units.used, self._facts.used
        require(len(facts) == NEGATIVE + 1 and facts[TAKEN] == len(units), "the count of units")
        require(within(table[:, PLACE], 0, len(units)) and not np.any(table[:, PLACE] % 1), "a key's unit")
        counts = table[:, [ERROR, trials.SAMPLES]]
        require(within(table, -LARGEST, LARGEST) and within(counts, 0, LARGEST), "a key's range")
        factors, offsets = (np.append(units[:, field], facts[field]) for field in (FACTOR, OFFSET))
        require(
            within(factors, 1 / WIDEST_FACTOR, WIDEST_FACTOR) and within(offsets, -1e140, 1e140), "a unit"
        )
        require(within(units[:, ROWS], 0, 2**53) and within(units, -1e220, 1e220), "a trial of a unit")
