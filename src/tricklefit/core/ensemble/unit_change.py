"""Finds out that the label or some inputs have begun to come in another unit, such as cents or Fahrenheit.

A jump in a column's spread says where to look. It is a change of unit only if the blend, which has failed on the rows
since, predicts them as well as ever once they are converted back.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats
from tricklefit.core.features.memory import RowMemory
from tricklefit.core.jit.compiled import InputMatrix, Kernel, Vector

_FEWEST_ROWS = 16
ROWS_BEFORE = 2 * _FEWEST_ROWS
"""Before a round began: a change that came so late could not be found when the last one ended."""
EARLIER_ROWS = 8000
# Of the earlier rows, so many show the old unit. Of the latest, so many are tried in it.
_OLD_ROWS, _MOST_ROWS = 2000, 400
# In standard deviations, among at least so many stretches of the earlier rows.
_UNHEARD_OF, _FEWEST_STRETCHES = 5.0, 8
# Smaller factors are left to the learners that follow drift.
_LEAST_FACTOR = 1.4
# In nats: how much likelier a column's values are with a jump than without.
_CLEAR_JUMP = 20.0
# Converted rows must have at most these multiples of the usual loss, and of their own loss as they came.
_AS_EVER, _CLEARLY_LOWER = 1.3, 0.75
# An offset is one more thing to get wrong, so it must earn its place.
_WORTH_AN_OFFSET = 0.9
# These bound the time that a bad round costs.
_MOST_COLUMNS, _MOST_TRIALS, _MOST_REFINED = 8, 6, 3
# The steps of the search, in logarithms of a factor and in spreads.
_STEPS = 0.2 / 2.0 ** np.arange(7)

Places = NDArray[np.intp]
Moments = tuple[Floats, Floats]


class Units(NamedTuple):
    """For each number and then the label: new = factor · old + offset."""

    factors: Floats
    offsets: Floats

    def forward(self, table: Floats) -> Floats:
        return table * self.factors + self.offsets

    def back(self, table: Floats) -> Floats:
        return (table - self.offsets) / self.factors


class Change(NamedTuple):
    rows: int
    """How many of the latest are in the new units."""
    units: Units


Loss = Callable[[Floats], float]
"""The blend's mean loss on the latest rows, given their numbers and labels."""


def find(earlier: Floats, latest: Floats, loss_of: Loss, usual_loss: float) -> Change | None:
    """Both tables have the numbers and then the label. A column that is NaN in `earlier` is taken to have no unit."""
    with np.errstate(all="ignore"):
        old = _moments(earlier[-_OLD_ROWS:])
        for columns, rows in islice(_suspects(earlier, latest, old), _MOST_TRIALS):
            units = _fitted(latest[-min(rows, _MOST_ROWS) :], columns, old, loss_of, usual_loss)
            if units:
                return Change(rows, units)
    return None


def begins_a_group(memory: RowMemory, rows: int, features: int) -> bool:
    """Whether most of the latest rows share a category that those before lacked, as the next shop's would."""
    before, since = (
        np.bincount(memory.rows_at(np.arange(end - rows, end))[1].ids, minlength=features)
        for end in (len(memory) - rows, len(memory))
    )
    return bool(np.any((2 * since > rows) & (10 * before < since)))


def _suspects(earlier: Floats, latest: Floats, old: Moments) -> Iterator[tuple[Places, int]]:
    """Columns that jumped and how many rows ago, the clearest first."""
    # The arcsinh tames long tails, whose outliers would pass for jumps.
    jumps = _jumps(*(np.arcsinh((table - old[0]) / old[1]) for table in (earlier[-_OLD_ROWS:], latest)))
    for column in np.argsort(-jumps.max(axis=0), kind="stable")[:_MOST_COLUMNS].tolist():
        rows = len(latest) - int(jumps[:, column].argmax())
        if jumps[-rows, column] > _CLEAR_JUMP and _is_unheard_of(earlier[:, column], latest[-rows:, column]):
            yield np.array([column]), rows
            # Others may have moved with it, as prices in one currency do.
            jumped = np.flatnonzero(jumps[-rows] > _CLEAR_JUMP)
            moved = [one for one in jumped if _is_unheard_of(earlier[:, one], latest[-rows:, one])]
            if len(moved) > 1:
                yield np.array(moved), rows


def _is_unheard_of(earlier: Floats, latest: Floats) -> bool:
    """Whether a column's size or spread is far beyond the swings that it had, as with the seasons."""
    length = min(len(latest), len(earlier) // _FEWEST_STRETCHES)
    stretches = _moments(earlier[len(earlier) % length :].reshape(-1, length).T)
    (sizes, spreads), (size, spread) = (
        (np.hypot(*one), one[1]) for one in (stretches, _moments(latest[:length, None]))
    )
    for before, now in (np.log(sizes), np.log(size)), (np.log(spreads), np.log(spread)):
        bar = max(_UNHEARD_OF * before.std(), np.log(_LEAST_FACTOR))
        if bar < abs(now[0] - before.mean()) < np.inf:
            return True
    return False


def _ratios(new: Moments, old: Moments) -> tuple[Floats, Floats]:
    """Of the columns' sizes and of their spreads. One that now stands still has only its size to go by."""
    by_size = np.hypot(*new) / np.hypot(*old)
    return by_size, np.where(new[1] > 0, new[1] / old[1], by_size)


def _fitted(table: Floats, columns: Places, old: Moments, loss_of: Loss, usual_loss: float) -> Units | None:
    """The units of these columns that explain the table best, if they explain it."""
    (centres, _), (new_centres, new_spreads) = old, _moments(table)
    moved, as_sent = np.isin(np.arange(len(centres)), columns), loss_of(table)
    by_size, by_spread = np.where(moved, _ratios((new_centres, new_spreads), old), 1.0)
    plain = Units(by_size, np.zeros(len(moved)))
    shifted = Units(by_spread, np.where(moved, new_centres - by_spread * centres, 0.0))

    def loss_in(units: Units) -> float:
        """In the label's new unit, or a larger one would pass for a smaller loss."""
        return loss_of(units.back(table)) * float(units.factors[-1])

    if not (usual_loss < as_sent * _CLEARLY_LOWER and min(loss_in(plain), loss_in(shifted)) < as_sent):
        return None
    plain = _refined(plain, columns[-_MOST_REFINED:], loss_in, None)
    shifted = _refined(shifted, columns[-_MOST_REFINED:], loss_in, (centres, new_spreads))
    units = shifted if loss_in(shifted) < _WORTH_AN_OFFSET * loss_in(plain) else plain
    bar = min(_AS_EVER * usual_loss * units.factors[-1], _CLEARLY_LOWER * as_sent)
    return units if loss_in(units) < bar and _is_large(units.factors[columns]).all() else None


def _is_large(factors: Floats) -> NDArray[np.bool]:
    sizes = np.abs(np.log(factors))
    return np.asarray((sizes > np.log(_LEAST_FACTOR)) & (sizes < np.log(1e15)))


@Kernel
def measure_columns(table: InputMatrix, centres: Vector, spreads: Vector, counts: Vector) -> None:
    """All three come as zeros."""
    for row in range(len(table)):
        for column in range(len(counts)):
            value = table[row, column]
            counts[column] += value == value
            centres[column] += value if value == value else 0.0
    for column in range(len(counts)):
        centres[column] /= counts[column]
    for row in range(len(table)):
        for column in range(len(counts)):
            distance = abs(table[row, column] - centres[column])
            spreads[column] += distance if distance == distance else 0.0


def _moments(table: Floats) -> Moments:
    """Each column's mean and its mean distance from that, without the missing values."""
    centres, spreads, counts = np.zeros((3, table.shape[1]))
    measure_columns(np.ascontiguousarray(table), centres, spreads, counts)
    return centres, spreads / counts


def _jumps(earlier: Floats, latest: Floats) -> Floats:
    """(rows, columns): the log-likelihood that the rows from each on gain by a normal curve of their own."""
    centres = _moments(earlier)[0]
    standard = (latest - centres) / np.sqrt(_moments((earlier - centres) ** 2)[0])
    known, values = ~np.isnan(standard), np.nan_to_num(standard)
    counts, sums, squares = (part[::-1].cumsum(axis=0)[::-1] for part in (known, values, values * values))
    variances = np.maximum(squares / counts - (sums / counts) ** 2, 1e-12)
    gains = (squares - counts * (np.log(variances) + 1)) / 2
    return np.where((counts >= _FEWEST_ROWS) & np.isfinite(gains), gains, 0.0)


def _refined(
    units: Units,
    columns: Places,
    loss_in: Callable[[Units], float],
    pivots: Moments | None,
) -> Units:
    """A search in ever smaller steps. With `pivots`, the old centres and new spreads, the offsets move too."""
    least = loss_in(units)
    for size in _STEPS:
        for column in columns:
            moves = [(size, 0.0), (-size, 0.0)] + ([(0.0, size), (0.0, -size)] if pivots else [])
            for stretch, shift in moves:
                tried = Units(units.factors.copy(), units.offsets.copy())
                tried.factors[column] *= np.exp(stretch)
                if pivots:
                    tried.offsets[column] += (units.factors - tried.factors)[column] * pivots[0][column]
                    tried.offsets[column] += shift * pivots[1][column]
                if (loss := loss_in(tried)) < least:
                    units, least = tried, loss
    return units
