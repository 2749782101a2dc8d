"""Numbers in half the bytes and with the same bits, since a bulk load is as fast as Redis can write it.

Most numbers that people send were short decimals or 32-bit floats before they became 64-bit floats.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tricklefit.batch import Floats

_FEWEST_NUMBERS = 1 << 13
# Shares of the array's length. At even steps they could all fall in one column.
_PROBED = np.random.default_rng(0).random(256)
# An exception takes 12 bytes more, so at a third of the numbers nothing would be saved.
_MOST_EXCEPTIONS = 0.15
_DIVISORS: Floats = 10.0 ** np.arange(10, dtype=np.float64)[:, None]


class Narrowed(NamedTuple):
    scaled: NDArray[Any]
    divisor: Floats
    """One number."""
    places: NDArray[np.int32]
    exceptions: Floats
    """The numbers at `places`, which the division does not give back exactly: NaN, -0.0, long fractions."""

    def widened(self) -> Floats:
        numbers: Floats = self.scaled / self.divisor[0]
        numbers.put(self.places, self.exceptions)
        return numbers


def narrow(numbers: Floats) -> Narrowed | None:
    """None if it would save little."""
    if numbers.size < _FEWEST_NUMBERS:
        return None
    probe = numbers.take((_PROBED * numbers.size).astype(np.intp))
    misses = _in_form(probe, np.int32, _DIVISORS)[1].sum(axis=1)
    kind: type = np.int32
    fewest, divisor = misses.min(), _DIVISORS[misses.argmin()]
    if fewest and (as_floats := _in_form(probe, np.float32, _DIVISORS[0])[1].sum()) < fewest:
        fewest, kind, divisor = as_floats, np.float32, _DIVISORS[0]
    if fewest > _MOST_EXCEPTIONS * probe.size:
        return None
    scaled, missed = _in_form(numbers, kind, divisor)
    places = np.flatnonzero(missed)
    if places.size > 2 * _MOST_EXCEPTIONS * numbers.size:
        return None
    return Narrowed(scaled, divisor, places.astype(np.int32), numbers.take(places))


def _in_form(numbers: Floats, kind: type, divisor: Floats) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """The scaled numbers, and which of them do not come back. A column of divisors gives a row for each."""
    # What does not fit turns into any value at all, and so into an exception.
    with np.errstate(all="ignore"):
        work = numbers * divisor
        scaled: NDArray[Any] = (np.rint(work, out=work) if kind is np.int32 else work).astype(kind)
        np.divide(scaled, divisor, out=work)
    return scaled, work.view(np.int64) != numbers.view(np.int64)
